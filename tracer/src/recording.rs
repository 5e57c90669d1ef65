//! What a recording leaves.

use std::path::PathBuf;
use std::process::ExitStatus;

use heapsmith_trace::{Summary, Window};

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
    /// Set if it is a window.
    pub window: Option<Window>,
}

impl Recording {
    /// All that the user should hear of, the trouble included.
    pub fn all_warnings(&self) -> Vec<String> {
        let Self { summary, failed_processes, window, .. } = self;
        let remarks = [
            (
                *failed_processes > 0,
                format!(
                    "{failed_processes} went unrecorded: TMPDIR is full, or `ulimit -f` is under 24 KiB"
                ),
            ),
            (
                summary.truncated && window.is_none(),
                "the trace is truncated: its process outlived the recording".into(),
            ),
            (
                summary.unknown_blocks > 0 && window.is_none(),
                format!(
                    "{} calls were on blocks from outside the trace, such as a forked child inherits or an unreported function makes",
                    summary.unknown_blocks
                ),
            ),
        ];
        let remarks = remarks.into_iter().filter_map(|(applies, remark)| applies.then_some(remark));
        let window = window.map(|window| window.to_string());
        remarks.chain(window).chain(self.warnings.clone()).chain(self.trouble.clone()).collect()
    }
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
