//! Where results and messages go: the terminal, and files that must not replace an input.

mod claim;
pub mod folder;
pub mod guard;
pub mod progress;
mod report;

use std::io::{ErrorKind, Write};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Writes a result to standard output. A reader that has seen enough, as `head` does, is no error.
pub fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

/// Writes a message to standard error, if that is still open.
pub fn tell(message: &str) {
    let _ = writeln!(std::io::stderr(), "heapsmith: {message}");
}

/// As [`tell`], for a message that belongs in the report and the JSON too.
pub fn warn(message: &str) {
    tell(message);
    WARNINGS.lock().unwrap_or_else(PoisonError::into_inner).push(message.to_owned());
}

/// Those so far.
pub fn warnings() -> Vec<String> {
    WARNINGS.lock().unwrap_or_else(PoisonError::into_inner).clone()
}
