//! Checks, before a command starts, that what it will write is none of its inputs, and that no other
//! heapsmith is writing the same trace.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use heapsmith_synth::{LIBRARY_FILE, MARKS_FILE};
use heapsmith_trace::Trace;
use heapsmith_tuning::{TRACE_FILE, UNFINISHED_FOLDER};

use crate::arguments::{Command, Reporting, Running, TuneArguments};
use crate::commands::synth::has_extension;
use crate::commands::tune::{REPORT_FILE, RESULTS_FILE};
use crate::output::claim::{Claim, resolved};

const ALLOCATOR_FILES: [&str; 4] =
    [LIBRARY_FILE, MARKS_FILE, "heapsmith_alloc.c", "heapsmith_alloc.h"];
const STANDARD_INPUT: &str = "/proc/self/fd/0";
/// What may stand beside a file's name in a shell command, or in an option such as `--in=FILE`.
const SEPARATORS: &[u8] = b" \t\n=,:;'\"`<>|&()@";

/// The word, and each part of it that may be a file's name.
pub fn parts_of(word: &OsStr) -> impl Iterator<Item = &Path> {
    let parts = word.as_bytes().split(|byte| SEPARATORS.contains(byte));
    parts.map(OsStr::from_bytes).chain([word]).map(Path::new)
}

/// The files that a command reads or runs, as far as its arguments show.
struct Inputs(Vec<PathBuf>);

impl Inputs {
    fn new() -> Self {
        Self(vec!["/proc/self/exe".into()])
    }

    fn files<'a>(mut self, paths: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        self.0.extend(paths.into_iter().cloned());
        self
    }

    /// Adds whatever the words, or parts of them, may name. A bare word need not be meant as a file,
    /// so it counts only as a program on the `PATH` or as a file that exists.
    fn named_in(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        for word in words {
            for path in parts_of(word.as_ref()) {
                if let Ok(program) = which::which(path) {
                    self.0.push(program);
                } else if path.to_string_lossy().contains(['/', '.']) || path.exists() {
                    self.0.push(path.to_owned());
                }
            }
        }
        self
    }

    fn of_run(command: &[OsString], scripts: [&Option<String>; 2]) -> Self {
        let preloads = std::env::var_os("LD_PRELOAD");
        let inputs = Self::new().files(&[STANDARD_INPUT.into()]).named_in(preloads);
        inputs.named_in(command).named_in(scripts.into_iter().flatten())
    }

    fn of_runs(running: &Running, allocators: &[String]) -> Self {
        Self::of_run(&running.command, [&running.drive, &running.ready]).named_in(allocators)
    }

    fn spare(&self, output: &Path) -> Result<()> {
        let identity = |path: &Path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
        let (file, place) = (identity(output), resolved(output));
        // A device or pipe is not replaced.
        let is_at_stake = file.is_none() || output.is_file();
        let is_output =
            |input: &PathBuf| file.is_some() && identity(input) == file || resolved(input) == place;
        ensure!(
            !(is_at_stake && self.0.iter().any(is_output)),
            "the output would replace {}, which the command itself uses; choose another",
            output.display()
        );
        Ok(())
    }

    fn spare_in(&self, folder: &Path, names: &[&str]) -> Result<()> {
        names.iter().try_for_each(|name| self.spare(&folder.join(name)))
    }

    /// Which charts and tables there will be is not known yet.
    fn spare_exports(&self, folder: &Path) -> Result<()> {
        let entries = ["charts", "tables"].map(|name| fs::read_dir(folder.join(name)));
        (entries.into_iter().flatten().flatten().flatten().map(|entry| entry.path()))
            .filter(|path| ["svg", "csv", "md"].iter().any(|kind| has_extension(path, kind)))
            .try_for_each(|path| self.spare(&path))
    }

    fn spare_reports(&self, reporting: &Reporting) -> Result<()> {
        if let Some(page) = &reporting.report {
            ensure!(
                Trace::salvage(page).is_err(),
                "cannot write the report {}: it would replace a trace",
                page.display()
            );
            self.spare(page)?;
        }
        reporting.export.iter().try_for_each(|folder| self.spare_exports(folder))
    }
}

/// A script or a program may use files that no argument names. So a command that runs one replaces
/// only a file that is empty, or is of the output's own kind by its first bytes or its extension.
fn spare_other_kinds(output: &Path, kind: &str, start: &[u8], extension: &str) -> Result<()> {
    let mut bytes = Vec::new();
    if output.is_file() {
        let _ = File::open(output).and_then(|file| file.take(16).read_to_end(&mut bytes));
    }
    let is_program = bytes.starts_with(b"\x7fELF") || bytes.starts_with(b"#!");
    let is_named_so = has_extension(&resolved(output), extension) && !is_program;
    if !(bytes.is_empty() || bytes.starts_with(start) || is_named_so) {
        bail!(
            "the output would replace {}, which is not {kind}; remove it, or choose another",
            output.display()
        );
    }
    Ok(())
}

fn is_unrunnable(program: &OsStr) -> bool {
    program.as_bytes().contains(&b'/') && which::which(program).is_err()
}

pub fn inputs_of_tuning(it: &TuneArguments) -> Vec<PathBuf> {
    Inputs::of_runs(&it.running, &it.allocators).files(&it.train).named_in(&it.guest.build).0
}

/// The claim must last as long as the command.
pub fn check(command: &Command) -> Result<Option<Claim>> {
    let trace = match command {
        // It will fail for that, before it writes anything.
        Command::Record(it) if it.command.first().is_some_and(|it| is_unrunnable(it)) => None,
        Command::Record(it) if it.window.paused => None,
        Command::Record(it) => {
            Inputs::of_run(&it.command, [&it.drive, &it.ready]).spare(&it.output)?;
            spare_other_kinds(&it.output, "a trace", &heapsmith_trace::MAGIC, "hst")?;
            Some(it.output.clone())
        }
        Command::Tune(it) => {
            let inputs = Inputs(inputs_of_tuning(it));
            for folder in [it.output.clone(), it.output.join(UNFINISHED_FOLDER)] {
                inputs
                    .spare_in(&folder, &[TRACE_FILE, REPORT_FILE, RESULTS_FILE, "design.toml"])?;
                inputs.spare_in(&folder, &ALLOCATOR_FILES)?;
            }
            inputs.spare_exports(&it.output)?;
            Some(it.output.join(TRACE_FILE))
        }
        Command::Bench(it) => {
            Inputs::of_runs(&it.running, &it.allocators).spare_reports(&it.reporting)?;
            if let Some(page) = &it.reporting.report {
                spare_other_kinds(page, "a report", b"<!doctype html>", "html")?;
            }
            None
        }
        Command::Compare(it) => {
            let inputs = Inputs::new().files(&it.traces).named_in(&it.allocators);
            inputs.named_in(&it.machines).spare_reports(&it.reporting)?;
            None
        }
        Command::Explain(it) => {
            Inputs::new()
                .files([&it.trace])
                .named_in(&it.allocators)
                .spare_reports(&it.reporting)?;
            None
        }
        Command::Synth(it) => {
            let inputs = Inputs::new().files(&it.search.held_out).named_in(&it.search.peers);
            let inputs = inputs.named_in(&it.layout.machine);
            // A design that is built in its own folder stays as it is.
            let traces = it.inputs.iter().filter(|path| !has_extension(path, "toml"));
            let inputs = inputs.files(traces);
            inputs.spare_in(&it.output, &["design.toml"])?;
            inputs.files(&it.inputs).spare_in(&it.output, &ALLOCATOR_FILES)?;
            None
        }
        // These two compare their output with their one input themselves.
        Command::Export(it) => {
            it.output.iter().try_for_each(|path| Inputs::new().spare(path))?;
            None
        }
        Command::Import(it) => {
            Inputs::new().spare(&it.output)?;
            Some(it.output.clone())
        }
        Command::Generate(it) => {
            Inputs::new().spare(&it.output)?;
            Some(it.output.clone())
        }
        Command::Demo(it) => it.output.clone(),
        Command::Reproduce(it) => it.output.clone(),
        _ => None,
    };
    trace.as_deref().map(Claim::of).transpose()
}
