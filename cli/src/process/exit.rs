//! How heapsmith ends, other than with success or an error.

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use anyhow::Result;
use nix::sys::resource::{Resource, setrlimit};

use crate::output::tell;

/// `check` found the design stale, or `diff` the heap grown.
pub const STALE: u8 = 3;
/// An allocator did not take over, or changed what the program did.
pub const FLAGGED: u8 = 4;

/// Reports an error.
pub fn code_of(outcome: Result<ExitCode>) -> ExitCode {
    outcome.unwrap_or_else(|error| {
        tell(&format!("error: {error:#}"));
        ExitCode::FAILURE
    })
}

/// Dies of the program's signal, if it had one, so that the caller sees the same status.
pub fn end_as(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // A core dump of heapsmith would overwrite the program's.
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    let _ = signal_hook::low_level::emulate_default_handler(signal);
    ExitCode::from(128 + signal as u8)
}
