//! The Rust end of `c/meter.c`.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result};
use heapsmith_runner::{memory_file, memory_file_with, path_of};

const PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/meter"));

/// Measures one command.
pub(crate) struct Meter {
    program: File,
    report: File,
}

/// How long it measures.
pub(crate) enum Span {
    /// Until the command ends, or at most so long.
    Program(Option<Duration>),
    /// Until any daemon that it leaves has ended too.
    Server,
}

/// Whether other runs are under way.
#[derive(Clone, Copy)]
pub(crate) enum Company<'a> {
    Alone,
    /// Alone, and not timed, to learn its [`Conduct`].
    Watched,
    /// It takes turns, and this file has its pauses.
    Pauses(&'a File),
}

/// What `c/watch.h` saw a run do.
pub(crate) struct Conduct {
    pub shares: bool,
    pub leaves_group: bool,
    pub has_threads: bool,
}

pub(crate) enum Reading {
    Ended(Usage),
    Overdue,
    Unstarted(io::Error),
    /// The meter was killed.
    Missing,
}

#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub status: ExitStatus,
    pub wall_seconds: f64,
    pub cpu_seconds: f64,
    /// Of the largest process.
    pub resident_bytes: f64,
    pub mean_resident_bytes: f64,
    /// Of all the processes together.
    pub mean_proportional_bytes: f64,
}

impl Meter {
    pub fn new() -> Result<Self> {
        let program = memory_file_with("heapsmith-meter", PROGRAM);
        let program = program.context("cannot unpack the meter")?;
        Ok(Self { program, report: memory_file("heapsmith-reading")? })
    }

    /// `settings` are `NAME=VALUE`, for the command alone.
    pub fn command(
        &self,
        settings: &[OsString],
        words: &[OsString],
        span: Span,
        company: Company,
    ) -> Command {
        let mut command = Command::new(path_of(&self.program));
        command.arg(path_of(&self.report)).arg(match span {
            Span::Program(limit) => limit.map_or(0, |limit| limit.as_secs()).to_string(),
            Span::Server => "server".into(),
        });
        command.arg(match company {
            Company::Alone => "alone".into(),
            Company::Watched => "watched".into(),
            Company::Pauses(file) => path_of(file),
        });
        command.args(settings).arg("--").args(words);
        command
    }

    /// The numbers on the report's line that starts with `word`.
    fn line(&self, word: &str) -> Option<Vec<i64>> {
        let report = std::fs::read_to_string(path_of(&self.report)).ok()?;
        let numbers = report.lines().find_map(|line| line.strip_prefix(word))?;
        numbers.split_whitespace().map(|number| number.parse().ok()).collect()
    }

    /// Once it has started. All the command's processes descend from it, daemons too.
    pub fn process_id(&self) -> Option<i32> {
        Some(*self.line("process")?.first()? as i32)
    }

    /// None unless it was watched to its end.
    pub fn conduct(&self) -> Option<Conduct> {
        let [shares, leaves_group, has_threads] =
            <[i64; 3]>::try_from(self.line("watched")?).ok()?.map(|flag| flag != 0);
        Some(Conduct { shares, leaves_group, has_threads })
    }

    pub fn reading(&self) -> Reading {
        if let Some(&[number]) = self.line("unstarted").as_deref() {
            return Reading::Unstarted(io::Error::from_raw_os_error(number as i32));
        }
        match self.line("ended").as_deref() {
            Some(&[status, wall_ns, cpu_ns, resident_kib, mean, proportional]) => {
                Reading::Ended(Usage {
                    status: ExitStatus::from_raw(status as i32),
                    wall_seconds: wall_ns as f64 / 1e9,
                    // Ratios need more than nothing.
                    cpu_seconds: cpu_ns.max(1000) as f64 / 1e9,
                    resident_bytes: resident_kib.max(1) as f64 * 1024.0,
                    mean_resident_bytes: mean.max(1) as f64,
                    mean_proportional_bytes: proportional.max(1) as f64,
                })
            }
            _ if self.line("overdue").is_some() => Reading::Overdue,
            _ => Reading::Missing,
        }
    }
}
