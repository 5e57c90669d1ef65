//! What a recording leaves.

use std::path::PathBuf;
use std::process::ExitStatus;

use heapsmith_trace::Summary;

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
