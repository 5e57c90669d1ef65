//! `heapsmith export`.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use heapsmith_reports::{Weight, folded, perfetto, pprof, window_remark};
use heapsmith_trace::{Error, Problem, StagedFile, Trace, When};

use crate::arguments::{self, ExportArguments, ExportFormat};
use crate::output::warn;

pub fn run(arguments: &ExportArguments) -> Result<()> {
    let ExportArguments { format, at, weight, .. } = *arguments;
    let path = arguments.output.as_deref().filter(|&path| path != Path::new("-"));
    let is_text = matches!(format, ExportFormat::Text | ExportFormat::Folded);
    ensure!(
        at.is_none() || matches!(format, ExportFormat::Pprof | ExportFormat::Folded),
        "--at is for --format pprof and folded; the others have every moment"
    );
    ensure!(weight.is_none() || format == ExportFormat::Folded, "--weight is for --format folded");
    ensure!(
        is_text || path.is_some() || !io::stdout().is_terminal(),
        "this format is not for a terminal; name a file with -o"
    );
    let trace = arguments.reading.open(&arguments.trace)?;
    at.map_or(Ok(()), |when| when.check(&trace))?;
    // A script at the end of a pipe would not notice that the text stops at the damage.
    trace.verify()?;
    window_remark(&trace).iter().for_each(|remark| warn(remark));
    match path {
        None => {
            write(&trace, arguments, io::stdout().lock()).context("cannot write to standard output")
        }
        Some(path) => write_file(&trace, arguments, path)
            .with_context(|| format!("cannot write {}", path.display())),
    }
}

fn write_file(trace: &Trace, arguments: &ExportArguments, path: &Path) -> Result<()> {
    if let Ok(old) = fs::metadata(path) {
        let own = fs::metadata(trace.path())?;
        ensure!((old.dev(), old.ino()) != (own.dev(), own.ino()), "it is the trace itself");
        if !old.is_file() {
            return write(trace, arguments, File::options().write(true).open(path)?);
        }
    }
    let staged = StagedFile::create(path)?;
    write(trace, arguments, staged.file())?;
    Ok(staged.commit()?)
}

/// A reader that has seen enough is no error.
fn write(trace: &Trace, arguments: &ExportArguments, mut out: impl Write) -> Result<()> {
    let (weight, usual) = match arguments.weight {
        None | Some(arguments::Weight::LiveBytes) => (Weight::LiveBytes, When::Peak),
        Some(arguments::Weight::LiveBlocks) => (Weight::LiveBlocks, When::Peak),
        Some(arguments::Weight::AllocatedBytes) => (Weight::AllocatedBytes, When::End),
        Some(arguments::Weight::AllocatedBlocks) => (Weight::AllocatedBlocks, When::End),
    };
    let when = arguments.at.unwrap_or(usual);
    let outcome = match arguments.format {
        ExportFormat::Pprof => out.write_all(&pprof(trace, when)?),
        ExportFormat::Folded => out.write_all(&folded(trace, when, weight)?),
        ExportFormat::Perfetto => out.write_all(&perfetto(trace)?),
        ExportFormat::Text => match heapsmith_trace::export(trace, &mut out) {
            Err(Error { problem: Problem::Write(error), .. }) => Err(error),
            outcome => Ok(outcome?),
        },
    };
    match outcome.and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => Ok(outcome?),
    }
}
