//! One run of the program on one allocator.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::{fs::FileExt, process::ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use heapsmith_runner::{Group, Interrupts, POLL, Preload, tail};

use crate::Plan;
use crate::meter::{Company, Meter, Reading, Span, Usage};
use crate::output::{Digest, last_words};
use crate::probe::Probe;
use crate::takeover::Provider;
use crate::turns::Turns;

const SERVER_HINT_AFTER: Duration = Duration::from_secs(5);

pub(crate) struct Run {
    /// How it failed, in words that are the same for the same failure.
    pub failure: Option<String>,
    /// To add to a message about it.
    pub last_words: String,
    /// None if it was cut short. A server's wall time is its client's.
    pub usage: Option<Usage>,
    pub digest: Digest,
    pub metric: Option<Result<f64>>,
    /// Only if it was probed.
    pub provider: Option<Provider>,
}

pub(crate) struct Runner<'a> {
    pub plan: &'a Plan,
    pub interrupts: Interrupts,
    /// Set if the runs of a round take turns.
    pub turns: Option<Turns>,
    /// For the program, or a server's client.
    pub limit: Option<Duration>,
    /// The end of the latest run's standard output.
    pub output: String,
}

/// The program's, or a server's client's.
struct Streams {
    output: File,
    errors: File,
}

impl Streams {
    fn receive(&self, command: &mut Command) -> Result<()> {
        command.stdout(self.output.try_clone()?).stderr(self.errors.try_clone()?);
        Ok(())
    }
}

/// What must last as long as a run.
pub(crate) struct Setup {
    pub meter: Meter,
    streams: Streams,
    preload: Option<Preload>,
}

/// A run's [`failure`](Run::failure) and [`usage`](Run::usage).
pub(crate) type Ending = (Option<String>, Option<Usage>);

/// Other than by the SIGTERM that stops it.
fn has_crashed(status: ExitStatus) -> bool {
    !status.success() && status.signal() != Some(libc::SIGTERM)
}

fn scratch_file() -> Result<File> {
    tempfile::tempfile().context("cannot keep the program's output (see TMPDIR)")
}

/// The user's own preloads stay, behind ours.
fn preload_setting(libraries: impl Iterator<Item = PathBuf>) -> Option<OsString> {
    let all: Vec<OsString> =
        libraries.map(Into::into).chain(std::env::var_os("LD_PRELOAD")).collect();
    (!all.is_empty()).then(|| ["LD_PRELOAD=".into(), all.join(":".as_ref())].into_iter().collect())
}

impl<'a> Runner<'a> {
    pub fn new(plan: &'a Plan) -> Result<Self> {
        ensure!(!plan.command.is_empty(), "there is no program to run");
        Ok(Self {
            plan,
            interrupts: Interrupts::catch()?,
            turns: None,
            limit: None,
            output: String::new(),
        })
    }

    pub fn run(&mut self, library: Option<&Path>, is_probed: bool) -> Result<Run> {
        let probe = is_probed.then(Probe::new).transpose()?;
        let helper = probe.as_ref().map(|probe| (probe.library(), probe.setting()));
        let (command, setup) = self.prepare(library, helper, Company::Alone, 1)?;
        let program = self.plan.command[0].as_ref();
        let execute = || self.execute(command, &setup.meter, &setup.streams);
        let (outcome, provider) = match &probe {
            Some(probe) => {
                let (outcome, seen) = probe.watch(&setup.meter, program, execute)?;
                (outcome, Some(Provider::of(&seen)))
            }
            None => ({ execute }(), None),
        };
        let provider = provider.map(|found| match (found, library) {
            // The path in /proc that stood in for it is about to close.
            (Provider::File(file), Some(own))
                if setup.preload.as_ref().is_some_and(|it| it.path() == file) =>
            {
                Provider::File(own.to_owned())
            }
            (found, _) => found,
        });
        Ok(Run { provider, ..self.conclude(&setup, outcome)? })
    }

    /// For one of so many `copies` that run at once. A `helper` is a library to preload first, and
    /// a setting for it.
    pub fn prepare(
        &self,
        library: Option<&Path>,
        helper: Option<(PathBuf, OsString)>,
        company: Company,
        copies: u32,
    ) -> Result<(Command, Setup)> {
        let plan = self.plan;
        let (meter, preload) = (Meter::new()?, library.map(Preload::of).transpose()?);
        let (helper, setting) = helper.unzip();
        let libraries = helper.into_iter().chain(preload.iter().map(Preload::path));
        let settings: Vec<OsString> =
            preload_setting(libraries).into_iter().chain(setting).collect();
        let limit = self.limit.map(|limit| limit * copies);
        let span = if plan.drive.is_some() { Span::Server } else { Span::Program(limit) };
        let mut command = meter.command(&settings, &plan.command, span, company);
        let input = if copies > 1 { plan.input.open_apart()? } else { plan.input.open()? };
        self.plan.situate(&mut command).stdin(input);
        let streams = Streams { output: scratch_file()?, errors: scratch_file()? };
        if plan.drive.is_none() {
            streams.receive(&mut command)?;
        }
        Ok((command, Setup { meter, streams, preload }))
    }

    pub fn conclude(&mut self, setup: &Setup, ending: Result<Ending>) -> Result<Run> {
        let (plan, Setup { meter, streams, .. }) = (self.plan, setup);
        ensure!(!self.interrupts.any_arrived(), "interrupted");
        if let Reading::Unstarted(error) = meter.reading() {
            bail!("cannot run `{}`: {error}", plan.command[0].display());
        }
        let (failure, usage) = ending?;
        self.output = tail(&streams.output)?;
        let errors = tail(&streams.errors)?;
        Ok(Run {
            failure,
            last_words: last_words(&errors),
            usage,
            digest: Digest::of(&streams.output)?,
            metric: plan.metric.as_ref().map(|metric| metric.find(&[&self.output, &errors])),
            provider: None,
        })
    }

    /// Of a program that is no server, once its meter has ended.
    pub fn ending(&self, meter: &Meter) -> Ending {
        match meter.reading() {
            Reading::Ended(usage) if usage.status.success() => (None, Some(usage)),
            Reading::Ended(usage) => (Some(format!("it ended with {}", usage.status)), Some(usage)),
            other => (Some(self.cut_short(&other)), None),
        }
    }

    fn execute(
        &mut self,
        mut command: Command,
        meter: &Meter,
        streams: &Streams,
    ) -> Result<Ending> {
        let Some(drive) = &self.plan.drive else {
            self.await_end(Group::spawn(&mut command)?)?;
            return Ok(self.ending(meter));
        };

        let (client_meter, log) = (Meter::new()?, scratch_file()?);
        let script = ["sh", "-c", &drive.client].map(OsString::from);
        let mut client =
            client_meter.command(&[], &script, Span::Program(self.limit), Company::Alone);
        streams.receive(self.plan.situate(&mut client).stdin(Stdio::null()))?;
        command.stdout(log.try_clone()?).stderr(log.try_clone()?);
        let ending = drive.run_with(&mut command, &mut client, &|| true, &mut self.interrupts);
        let trouble = match ending {
            Ok(ending) => ending.trouble,
            Err(error) => {
                return Ok((Some(format!("{error:#}{}", last_words(&tail(&log)?))), None));
            }
        };
        // A server that has died explains more than the client that it left.
        if matches!(meter.reading(), Reading::Ended(it) if has_crashed(it.status)) {
            streams
                .errors
                .write_all_at(tail(&log)?.as_bytes(), streams.errors.metadata()?.len())?;
        }
        Ok(match (meter.reading(), client_meter.reading()) {
            (Reading::Ended(server), Reading::Ended(Usage { wall_seconds, .. })) => {
                (trouble, Some(Usage { wall_seconds, ..server }))
            }
            (_, client @ Reading::Overdue) => (Some(self.cut_short(&client)), None),
            (server, _) => (trouble.or_else(|| Some(self.cut_short(&server))), None),
        })
    }

    pub fn await_end(&mut self, mut program: Group) -> Result<()> {
        let mut look_at = self.limit.is_none().then(|| Instant::now() + SERVER_HINT_AFTER);
        while program.status()?.is_none() {
            if self.interrupts.any_arrived() {
                return Ok(program.dismiss(&mut self.interrupts)?);
            }
            if look_at.take_if(|time| Instant::now() > *time).is_some() && program.is_listening() {
                (self.plan.warn)(
                    "the program is still running, and listens on a socket; a server needs --drive",
                );
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    fn cut_short(&self, reading: &Reading) -> String {
        match (reading, self.limit) {
            (Reading::Overdue, Some(limit)) => {
                format!("it was stopped after {} s", limit.as_secs())
            }
            _ => "it was killed".into(),
        }
    }
}
