//! `heapsmith export`.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use heapsmith_trace::{Error, Problem, StagedFile, Trace};

use crate::arguments::ExportArguments;

pub fn run(arguments: &ExportArguments) -> Result<()> {
    let trace = arguments.reading.open(&arguments.trace)?;
    // A script at the end of a pipe would not notice that the text stops at the damage.
    trace.verify()?;
    let Some(path) = arguments.output.as_deref().filter(|&path| path != Path::new("-")) else {
        return write(&trace, io::stdout().lock()).context("cannot write to standard output");
    };
    write_file(&trace, path).with_context(|| format!("cannot write {}", path.display()))
}

fn write_file(trace: &Trace, path: &Path) -> Result<()> {
    if let Ok(old) = fs::metadata(path) {
        let own = fs::metadata(trace.path())?;
        ensure!((old.dev(), old.ino()) != (own.dev(), own.ino()), "it is the trace itself");
        if !old.is_file() {
            return write(trace, File::options().write(true).open(path)?);
        }
    }
    let staged = StagedFile::create(path)?;
    write(trace, staged.file())?;
    Ok(staged.commit()?)
}

/// A reader that has seen enough is no error.
fn write(trace: &Trace, out: impl Write) -> Result<()> {
    match heapsmith_trace::export(trace, out) {
        Err(Error { problem: Problem::Write(error), .. }) => match error.kind() {
            ErrorKind::BrokenPipe => Ok(()),
            _ => Err(error.into()),
        },
        outcome => Ok(outcome?),
    }
}
