//! Runs a command under the recorder and stores its traces.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail, ensure};
use heapsmith_runner::{Drive, Ending, Interrupts, run_in_foreground};
use heapsmith_trace::{MAX_STACK_DEPTH, Trace};

use crate::choice::meant;
use crate::collector::{Alarm, Collected, collect};
use crate::folder::Folder;
use crate::guest::record_guest;
use crate::outputs::Outputs;
use crate::verdict::{judge, why_unrecordable};
use crate::{Accesses, DynamoRio, Options, OtherTrace, Recording, Tracer};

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
    command: Command,
    output: &Path,
    options: &Options,
    warn: &dyn Fn(&str),
) -> Result<Recording> {
    record_redirected(command, |_| (), output, options, warn)
}

/// As [`record_with`], where `redirect` sets the standard streams. A tracer may have to start the
/// program by a command of its own, and cannot copy the streams from `command`.
pub fn record_redirected(
    mut command: Command,
    redirect: impl FnOnce(&mut Command),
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
        redirect(&mut command);
        return record_guest(command, output, options, None);
    }
    let mut interrupts = Interrupts::catch()?;
    let outputs = Outputs::new(output)?;
    let is_preloaded = options.tracer != Tracer::DynamoRio;
    let dynamorio = if is_preloaded { None } else { Some(DynamoRio::find()?.build(warn)?) };
    let folder = Folder::create(options)?;
    let program = PathBuf::from(command.get_program());
    match dynamorio {
        Some(dynamorio) => {
            folder.announce_outside_tracer(&mut command);
            command = dynamorio.recording(&command, folder.path())?;
        }
        None => folder.preload_into(&mut command),
    }
    redirect(&mut command);
    let obstacle = || why_unrecordable(&program).filter(|_| is_preloaded);
    let alarm = |alarm: Alarm| match alarm {
        Alarm::NothingYet => obstacle().iter().for_each(|reason| warn(reason)),
        Alarm::Stopped(error) => {
            warn(&format!("{}; the program goes on unrecorded", error.problem))
        }
    };

    let presence = folder.announce_presence().context("cannot share memory with the program")?;
    let has_ended = AtomicBool::new(false);
    let (ending, collected) = std::thread::scope(|scope| {
        let runner = scope.spawn(|| {
            let ending = match &options.drive {
                Some(drive) => drive.run(&mut command, &mut interrupts),
                None => run_in_foreground(&mut command, &mut interrupts),
            };
            has_ended.store(true, Ordering::Release);
            ending
        });
        let collected = collect(folder.path(), outputs, options, None, &has_ended, &alarm);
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
    let warnings = judge(&collected, &collected.processes[chosen], options)?;
    store(collected, chosen, ending, warnings, output, options)
}

pub(crate) fn store(
    mut collected: Collected,
    chosen: usize,
    ending: Ending,
    warnings: Vec<String>,
    output: &Path,
    options: &Options,
) -> Result<Recording> {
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
        let fate = match processes[chosen].origin.window {
            Some(_) => "the process runs on".to_owned(),
            None => format!("the program ran to its end ({})", ending.status),
        };
        bail!(
            "{}: {}; {fate}, and the file has its first {kept} calls{}",
            path.display(),
            error.problem,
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
        window: processes[chosen].origin.window,
    })
}
