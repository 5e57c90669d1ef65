//! Runs a command under the recorder and stores its traces.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use heapsmith_trace::{MAX_STACK_DEPTH, Summary, Trace};

use crate::choice::meant;
use crate::collector::{Alarm, Collected, collect};
use crate::drive::{Drive, Ending};
use crate::folder::Folder;
use crate::guest::record_guest;
use crate::outputs::Outputs;
use crate::process::{Interrupts, run_in_foreground};
use crate::verdict::{judge, why_unrecordable};
use crate::{Accesses, Channel, DynamoRio, Tracer};

/// Ctrl-C ends a wrapper at once, while the program behind it may still be shutting down.
const GRACE_AFTER_INTERRUPT: Duration = Duration::from_secs(3);

/// How to record.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// For a server: how to put it to work.
    pub drive: Option<Drive>,
    /// The most frames to keep of each call stack, up to 256; 0 for no stacks.
    pub stack_depth: u16,
    /// Let `malloc_usable_size` report the allocator's slack instead of the requested size.
    pub real_usable_size: bool,
    /// Keep the traces of the command's other processes, beside the output.
    pub other_traces: bool,
    /// What watches the program.
    pub tracer: Tracer,
    /// Which accesses it records, if it can see any.
    pub accesses: Accesses,
    /// For a guest: how its records leave it.
    pub channel: Channel,
    /// For a guest: how long it may take to report its first call.
    pub guest_patience: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            drive: None,
            stack_depth: 64,
            real_usable_size: false,
            other_traces: true,
            tracer: Tracer::Preload,
            accesses: Accesses::None,
            channel: Channel::Port,
            guest_patience: Duration::from_secs(30),
        }
    }
}

/// A stored trace, and how its program ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Recording {
    /// The program's status. When driven, success means that client and server both ended well.
    pub status: ExitStatus,
    /// What went wrong while driving, in a sentence.
    pub trouble: Option<String>,
    /// The arguments of the process whose trace is at the output path.
    pub command: Vec<String>,
    /// How many other processes ran.
    pub other_processes: usize,
    /// How many could not be recorded, for want of room in the temporary folder.
    pub failed_processes: usize,
    /// Totals of the trace.
    pub summary: Summary,
    /// The traces of other processes, busiest first.
    pub other_traces: Vec<OtherTrace>,
    /// Reasons why the trace may not show the program's whole heap, each in a sentence.
    pub warnings: Vec<String>,
}

/// The trace of another process of the same command.
#[derive(Debug)]
#[non_exhaustive]
pub struct OtherTrace {
    /// Where it is stored.
    pub path: PathBuf,
    /// Its totals.
    pub summary: Summary,
}

/// As [`record_with`], keeping only the trace at `output`.
pub fn record(command: Command, drive: Option<&Drive>, output: &Path) -> Result<Recording> {
    let options = Options { drive: drive.cloned(), other_traces: false, ..Options::default() };
    record_with(command, output, &options, &|_| ())
}

/// Runs `command` to its end, or for as long as it is driven, and writes its trace to `output`.
/// `warn` hears what should not wait until then.
///
/// If a trace cannot be written to its end, the program still runs to its own. That is an error,
/// but what was written stays. After any other error the files are as they were.
///
/// SIGINT, SIGTERM, SIGHUP and SIGQUIT go to the program meanwhile. Their default actions are not
/// restored afterwards, and nor is that of SIGXFSZ.
pub fn record_with(
    mut command: Command,
    output: &Path,
    options: &Options,
    warn: &dyn Fn(&str),
) -> Result<Recording> {
    ensure!(
        usize::from(options.stack_depth) <= MAX_STACK_DEPTH,
        "a stack may have at most {MAX_STACK_DEPTH} frames"
    );
    ensure!(
        options.tracer != Tracer::Preload || options.accesses == Accesses::None,
        "the preload tracer cannot see accesses; choose the dynamorio or llvm tracer"
    );
    if options.tracer == Tracer::Qemu {
        return record_guest(command, output, options);
    }
    let outputs = Outputs::new(output)?;
    let is_preloaded = options.tracer != Tracer::DynamoRio;
    let dynamorio = if is_preloaded { None } else { Some(DynamoRio::find()?.build(warn)?) };
    let mut interrupts = Interrupts::catch()?;
    let folder = Folder::create(options)?;
    let program = PathBuf::from(command.get_program());
    match dynamorio {
        Some(dynamorio) => command = dynamorio.recording(&command, folder.path())?,
        None => folder.preload_into(&mut command),
    }
    let obstacle = || why_unrecordable(&program).filter(|_| is_preloaded);
    let alarm = |alarm: Alarm| match alarm {
        Alarm::NothingYet => obstacle().iter().for_each(|reason| warn(reason)),
        Alarm::Stopped(error) => {
            warn(&format!("{}; the program goes on unrecorded", error.problem))
        }
    };

    let presence = folder.announce_presence().context("cannot share memory with the program")?;
    let deadline = OnceLock::new();
    let (ending, collected) = std::thread::scope(|scope| {
        let runner = scope.spawn(|| {
            let ending = match &options.drive {
                Some(drive) => drive.run(&mut command, &mut interrupts),
                None => run_in_foreground(&mut command, &mut interrupts)
                    .map(|status| Ending { status, trouble: None }),
            };
            let grace =
                if interrupts.any_arrived() { GRACE_AFTER_INTERRUPT } else { Duration::ZERO };
            deadline.get_or_init(|| Instant::now() + grace);
            ending
        });
        let collected = collect(folder.path(), outputs, options, &deadline, &alarm);
        drop(presence);
        (runner.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), collected)
    });
    let (ending, collected) = (ending?, collected?);

    ensure!(
        !folder.met_outdated_library(),
        "the program has the recorder of another release linked in; run `heapsmith recorder` and link it again"
    );
    let Some(chosen) = meant(&collected.processes) else {
        bail!(obstacle().unwrap_or_else(|| format!(
            "`{}` ended ({}) without loading the recorder: it is sanitized or a script for a static program, \
             or {} is full or mounted noexec (see TMPDIR)",
            program.display(),
            ending.status,
            std::env::temp_dir().display()
        )));
    };
    store(collected, chosen, ending, output, options)
}

fn store(
    mut collected: Collected,
    chosen: usize,
    ending: Ending,
    output: &Path,
    options: &Options,
) -> Result<Recording> {
    let warnings = judge(&collected, &collected.processes[chosen], options)?;
    collected.write_errors.retain(|(process, _)| options.other_traces || *process == chosen);
    collected.write_errors.sort_by_key(|(process, _)| *process == chosen);
    let Collected { processes, mut outputs, failed_processes, mut write_errors, .. } = collected;
    if !outputs.has(chosen) {
        outputs.start(chosen, &processes[chosen])?.finish()?;
    }
    outputs.show(chosen)?;
    if let Some((process, error)) = write_errors.pop() {
        let old = outputs
            .spare_old_file()
            .map(|old| format!("; the earlier file is now {}", old.display()));
        outputs.keep(options.other_traces)?;
        let path = if process == chosen { output } else { &error.path };
        let kept = Trace::open(path).map_or(0, |trace| trace.summary().calls());
        bail!(
            "{}: {}; the program ran to its end ({}), and the file has its first {kept} calls{}",
            path.display(),
            error.problem,
            ending.status,
            old.unwrap_or_default()
        );
    }

    let mut other_traces: Vec<OtherTrace> = (outputs.keep(options.other_traces)?.into_iter())
        .map(|(index, path)| OtherTrace { path, summary: processes[index].summary.clone() })
        .collect();
    other_traces.sort_by_key(|other| std::cmp::Reverse(other.summary.calls()));
    let ids: HashSet<_> = processes.iter().map(|process| process.origin.process_id).collect();
    Ok(Recording {
        status: ending.status,
        trouble: ending.trouble,
        command: processes[chosen].origin.command.clone(),
        other_processes: ids.len() - 1,
        failed_processes,
        summary: processes[chosen].summary.clone(),
        other_traces,
        warnings,
    })
}
