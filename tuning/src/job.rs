//! The four steps of tuning.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use heapsmith_bench::{Benchmark, Plan};
use heapsmith_simulator::{Basis, Comparer, Contender, Lineup, Options};
use heapsmith_synth::{
    Design, LIBRARY_FILE, Request, Requirements, Target, check_folder, generate,
};
use heapsmith_trace::Trace;
use heapsmith_tracer::{Accesses, Recording, Tracer};
use tempfile::TempDir;

use crate::tuning::ALLOCATOR_FOLDER;
use crate::{GENERATED, TRACE_FILE, Tuning};

/// The usual measure of a small heap.
const USUAL_MODEL: &str = "tlsf";

/// A program to tune.
#[non_exhaustive]
pub struct Job {
    /// How to run it.
    pub plan: Plan,
    /// For its allocator. The target must be Linux.
    pub requirements: Requirements,
    /// Where [`Tuning::publish`] will write.
    pub folder: PathBuf,
    /// Traces of other inputs to design from. With none, it designs from the run that it records.
    pub training: Vec<Trace>,
    /// Lists of names, as [`Lineup::named`] takes them. Models are only replayed.
    pub peers: Vec<String>,
    /// What records the run.
    pub tracer: Tracer,
    /// Which of its memory accesses are recorded.
    pub accesses: Accesses,
}

/// In the order in which they are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Step {
    Record,
    Design,
    Replay,
    Bench,
}

/// What a job says while it runs. It says nothing while a run is being timed.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// This step begins.
    Step(Step),
    /// Work begins that cannot tell how far it is.
    Busy(&'static str),
    /// The name of a pass, and the share of it that is done.
    Progress(&'static str, f64),
    /// Something that the user should know now.
    Notice(&'a str),
    /// The program has been recorded.
    Recorded(&'a Recording),
}

impl Job {
    /// With the peers that are installed, and no accesses.
    pub fn new(mut plan: Plan, requirements: Requirements, folder: &Path) -> Self {
        (plan.skips_duplicates, plan.has_challenger) = (true, true);
        Self {
            plan,
            requirements,
            folder: folder.to_owned(),
            training: Vec::new(),
            peers: Vec::new(),
            tracer: Tracer::Preload,
            accesses: Accesses::None,
        }
    }

    /// All work is done in a temporary folder, so that an error leaves the output as it was.
    pub fn run(self, notify: &dyn Fn(Event)) -> Result<Tuning> {
        let progress = &|pass, done| notify(Event::Progress(pass, done));
        check_folder(&self.folder, Target::Linux)?;
        let mut lineup = Lineup::named(&self.peers, Design::contender)?;
        if self.peers.is_empty() {
            lineup
                .contenders
                .retain(|it| it.basis() == Basis::Measured || it.name() == USUAL_MODEL);
        }
        lineup.skipped.iter().for_each(|reason| notify(Event::Notice(reason)));
        let work = TempDir::with_prefix("heapsmith-")
            .context("cannot make a temporary folder (see TMPDIR)")?;
        let [trace, allocator] = [TRACE_FILE, ALLOCATOR_FOLDER].map(|name| work.path().join(name));

        notify(Event::Step(Step::Record));
        // A command that fails, or a metric that is not found, should not show only in the last step.
        notify(Event::Busy("trying"));
        self.plan.try_out(&Contender::current())?;
        notify(Event::Busy("recording"));
        self.record(&trace, notify)?;

        notify(Event::Step(Step::Design));
        let is_held_out = !self.training.is_empty();
        let training =
            if is_held_out { self.training } else { Trace::open(&trace)?.with_workers()? };
        let synthesis = Request::new(self.requirements).run(training, Vec::new(), progress)?;
        generate(&synthesis.design, Target::Linux, &allocator)?;
        lineup.contenders.insert(0, Contender::library(GENERATED, &allocator.join(LIBRARY_FILE))?);

        notify(Event::Step(Step::Replay));
        let traces = Trace::open(&trace)?.with_workers()?;
        let compared = Comparer::new(Options::default())?.compare_program(
            traces,
            &lineup.contenders,
            progress,
        )?;

        notify(Event::Step(Step::Bench));
        let real: Vec<Contender> =
            [Contender::current()].into_iter().chain(lineup.real()).collect();
        let mut benchmark = Benchmark::run(&self.plan, &real, progress)?;

        let folder = std::path::absolute(&self.folder)?;
        // The results name the library where the user will find it.
        for outcome in &mut benchmark.results {
            if outcome.allocator == GENERATED && outcome.flag.is_none() {
                outcome.malloc_from = Some(folder.join(LIBRARY_FILE).display().to_string());
            }
        }
        let skipped = lineup.skipped;
        Ok(Tuning { benchmark, compared, synthesis, skipped, folder, is_held_out, work })
    }

    fn record(&self, trace: &Path, notify: &dyn Fn(Event)) -> Result<()> {
        let plan = &self.plan;
        let mut command = Command::new(&plan.command[0]);
        command.args(&plan.command[1..]);
        let input = plan.input.open()?;
        let redirect = |command: &mut Command| {
            command.stdin(input).stdout(Stdio::null()).stderr(Stdio::null());
        };
        let mut options = heapsmith_tracer::Options::default();
        (options.tracer, options.accesses) = (self.tracer, self.accesses);
        (options.drive, options.other_traces) = (plan.drive.clone(), true);
        options.drive.iter_mut().for_each(|drive| drive.quiet = true);
        let warn = |warning: &str| notify(Event::Notice(warning));
        let recording =
            heapsmith_tracer::record_redirected(command, redirect, trace, &options, &warn)?;
        notify(Event::Recorded(&recording));
        ensure!(
            recording.status.success() || plan.allows_failure,
            "the command failed while it was recorded ({}); `heapsmith record` shows its output",
            recording.status
        );
        Ok(())
    }
}
