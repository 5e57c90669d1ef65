//! Turns other tools' logs into traces; `docs/reference/import.md` describes each format.
//!
//! `input` decompresses and `lines` splits. A format's [`Parser`] turns each line into calls on
//! addresses, which a `heap` numbers and writes. The `session` holds one heap for each process.

mod android;
mod csapp;
mod exported;
mod fault;
mod fields;
mod format;
mod heap;
mod heaptrack;
mod input;
mod lines;
mod logalloc;
mod mtrace;
mod pin;
mod session;
mod valgrind;

use std::path::Path;

pub use format::LogFormat;

use self::fault::Fault;
use self::lines::Lines;
use self::session::Session;
use crate::{Error, Problem, StagedFile, Summary};

/// How much of a program's own output may precede valgrind's first line.
const MAX_FOREIGN_LINES: usize = 10_000;
const UNKNOWN_FORMAT: &str =
    "this is in no format that heapsmith knows; --format NAME shows why a line does not fit";

/// Choices for [`import`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ImportOptions {
    /// The log's format, if it should not be told from the content.
    pub format: Option<LogFormat>,
    /// The process to keep, if not the one with the most calls.
    pub process: Option<u32>,
    /// Take the likeliest reading of calls that are interleaved or missing, instead of refusing.
    pub guess: bool,
}

/// What [`import`] did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Imported {
    /// The format that the log was read as.
    pub format: LogFormat,
    /// The new trace's totals.
    pub summary: Summary,
    /// Sentences for the user on whatever was left out or assumed.
    pub remarks: Vec<String>,
}

/// Reads one format.
trait Parser {
    /// Takes a line that is trimmed and not blank. A malformed one must add no part of a call.
    fn line(&mut self, line: &str, session: &mut Session) -> Result<(), Fault>;

    /// Reports what the end of the log leaves open.
    fn finish(&mut self, _session: &mut Session) {}
}

/// Stores the log at `source`, or on standard input if that is `-`, as a trace at `destination`.
/// After an error, the destination is as it was.
pub fn import(
    source: &Path,
    destination: &Path,
    options: &ImportOptions,
) -> Result<Imported, Error> {
    StagedFile::create(destination).map_err(|error| Problem::Write(error).in_file(destination))?;
    input::read(source, destination, |lines| convert(lines, destination, options))
        .map_err(|fault| fault.in_log(source))
}

fn convert(
    lines: &mut Lines,
    destination: &Path,
    options: &ImportOptions,
) -> Result<Imported, Fault> {
    if !lines.advance()? {
        return Err(
            if lines.is_cut() { "it is cut before its first line" } else { "it is empty" }.into()
        );
    }
    let mut format = match options.format {
        Some(format) => format,
        None => detect(lines)?,
    };
    let (mut parser, mut session) = (format.parser(), Session::new(format, destination, options));
    loop {
        session.line_is_unterminated = !lines.is_terminated();
        if format.ignores_case() {
            lines.lower_case();
        }
        match parser.line(lines.text(), &mut session) {
            Ok(()) if !lines.is_terminated() && format != LogFormat::Heapsmith => {
                let number = lines.number();
                session.remark(format!("line {number} has no line break, and was taken as whole"));
            }
            Ok(()) => {}
            Err(Fault::Malformed(_)) if !lines.is_terminated() => {
                session.truncate(format!("line {} is cut and was dropped", lines.number()));
            }
            // What a program printed before valgrind's first call can look like another format.
            Err(fault @ Fault::Malformed(_))
                if options.format.is_none()
                    && format != LogFormat::Valgrind
                    && session.is_empty() =>
            {
                let refusal = lines.blame(fault);
                format = find_valgrind(lines).ok_or(refusal)?;
                (parser, session) = (format.parser(), Session::new(format, destination, options));
                continue;
            }
            Err(fault) => return Err(lines.blame(fault)),
        }
        if !lines.advance()? {
            break;
        }
    }
    if lines.is_cut() {
        session.truncate("the compressed file is cut, and was read as far as it goes".into());
    }
    parser.finish(&mut session);
    session.finish()
}

/// Stops at the first line of the log proper.
fn detect(lines: &mut Lines) -> Result<LogFormat, Fault> {
    if let Some(format) = LogFormat::starting_with(lines.text()) {
        return Ok(format);
    }
    let unknown = lines.blame(UNKNOWN_FORMAT.into());
    find_valgrind(lines).ok_or(unknown)
}

fn find_valgrind(lines: &mut Lines) -> Option<LogFormat> {
    for _ in 0..MAX_FOREIGN_LINES {
        if valgrind::starts(lines.text()) {
            return Some(LogFormat::Valgrind);
        }
        lines.advance().ok().filter(|&has_line| has_line)?;
    }
    None
}
