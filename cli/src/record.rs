//! `heapsmith record`.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus};
use std::time::Duration;

use anyhow::Result;
use heapsmith_reports::command_line;
use heapsmith_tracer::{Drive, Recording};
use nix::sys::resource::{Resource, setrlimit};

use crate::arguments::RecordArguments;
use crate::tell;

/// Starting up alone takes many programs a few thousand.
const FEW_CALLS: u64 = 5000;
const FEW_CALLS_ADVICE: &str = "that is few calls. If you expected more, the program may have its own allocator (for CPython, \
    set PYTHONMALLOC=malloc), be static, or have been started as another user or without LD_PRELOAD";

pub fn run(arguments: RecordArguments) -> Result<ExitCode> {
    let mut command = Command::new(&arguments.command[0]);
    command.args(&arguments.command[1..]);
    let drive = arguments.drive.map(|client| {
        let mut drive = Drive::new(&client);
        drive.ready = arguments.ready;
        drive.patience = arguments.patience.map_or(drive.patience, Duration::from_secs);
        drive
    });
    let recording = heapsmith_tracer::record(command, drive.as_ref(), &arguments.output)?;

    let (calls, program) = (recording.summary.calls(), command_line(&recording.command));
    tell(&format!("recorded {calls} calls of `{program}` in {}", arguments.output.display()));
    remarks(&recording).for_each(|remark| tell(&remark));
    Ok(end_as(recording.status))
}

fn remarks(recording: &Recording) -> impl Iterator<Item = String> {
    let Recording { summary, other_processes, failed_processes, .. } = recording;
    let remarks = [
        (
            *other_processes > 0,
            format!(
                "that process made the most calls; {other_processes} more ran and were not kept"
            ),
        ),
        (
            *failed_processes > 0,
            format!(
                "{failed_processes} went unrecorded: TMPDIR is full, or `ulimit -f` is under 5 MiB"
            ),
        ),
        (summary.calls() < FEW_CALLS, FEW_CALLS_ADVICE.into()),
        (summary.truncated, "the trace is truncated: that process outlived the recording".into()),
        (
            summary.unknown_blocks > 0,
            format!(
                "{} calls were on blocks from outside the trace, such as a forked child inherits",
                summary.unknown_blocks
            ),
        ),
    ];
    remarks
        .into_iter()
        .filter_map(|(applies, remark)| applies.then_some(remark))
        .chain(recording.trouble.clone())
}

/// Dies of the program's signal, if it had one, so that the caller sees the same status.
fn end_as(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // A core dump of heapsmith would overwrite the program's.
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    let _ = signal_hook::low_level::emulate_default_handler(signal);
    ExitCode::from(128 + signal as u8)
}
