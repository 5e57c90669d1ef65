//! Why a trace could not be read or written.

use std::io;
use std::path::{Path, PathBuf};

use crate::ledger::{NO_MEMORY, Violation};

/// A [`Problem`] with a named trace file.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
#[non_exhaustive]
pub struct Error {
    /// The file.
    pub path: PathBuf,
    /// What is wrong with it.
    pub problem: Problem,
}

/// What is wrong with a trace file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// The system refused a read.
    #[error("cannot read the trace: {0}")]
    Read(io::Error),
    /// The system refused a write.
    #[error("cannot write the trace: {0}")]
    Write(io::Error),
    /// The file has no bytes.
    #[error("the file is empty, not a trace")]
    Empty,
    /// The file does not start as a trace does.
    #[error("not a heapsmith trace (`heapsmith record` makes one)")]
    NotATrace,
    /// The file uses something that this version does not know.
    #[error("the trace uses {0}, which needs a newer heapsmith")]
    TooNew(String),
    /// The file has lost its end.
    #[error("the trace is cut short; copy it again, or pass --salvage to use its whole chunks")]
    Cut,
    /// A checksum or a rule of the format does not hold.
    #[error("the trace is corrupt at byte {offset}: {reason}")]
    Corrupt {
        /// Start of the damaged header or chunk.
        offset: u64,
        /// What does not hold.
        reason: &'static str,
    },
    /// The writer was given an event that the format does not allow.
    #[error("cannot store the event: {0}")]
    Invalid(&'static str),
    /// The trace is sound, but this process may not have the memory that it takes.
    #[error("{NO_MEMORY}")]
    OutOfMemory,
    /// The trace is sound, but not enough for what is asked of it.
    #[error("{window}; {purpose} needs the whole heap, so record the program from its start")]
    Window {
        /// What it lacks.
        window: crate::Window,
        /// What was asked.
        purpose: &'static str,
    },
    /// A [`When`](crate::When) lies outside the trace.
    #[error("{0}")]
    NoSuchMoment(String),
    /// A log cannot be imported. The text gives the cause, and the line if there is one.
    #[error("{0}")]
    Log(String),
}

impl Problem {
    pub(crate) fn in_chunk(offset: u64, reason: Violation) -> Self {
        if reason == NO_MEMORY { Self::OutOfMemory } else { Self::Corrupt { offset, reason } }
    }

    /// This problem, with the file that has it.
    pub fn in_file(self, path: &Path) -> Error {
        Error { path: path.to_owned(), problem: self }
    }
}
