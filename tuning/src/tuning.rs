//! What a job made and measured, and its folder.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use heapsmith_bench::Benchmark;
use heapsmith_simulator::Comparison;
use heapsmith_synth::Synthesis;
use heapsmith_trace::{StagedFile, Trace, undivided, write_folder};
use tempfile::TempDir;

use crate::{Ceiling, Gain};

/// The generated allocator's name in results.
pub const GENERATED: &str = "generated";
/// The recording's name in the folder.
pub const TRACE_FILE: &str = "trace.hst";
pub(crate) const ALLOCATOR_FOLDER: &str = "allocator";

/// Everything that a [`Job`](crate::Job) made and measured.
pub struct Tuning {
    /// The program on the current allocator, the generated one and the peers.
    pub benchmark: Benchmark,
    /// Its trace in replay.
    pub compared: (Trace, Comparison),
    /// The design of the generated allocator, and how it was chosen.
    pub synthesis: Synthesis,
    /// Why the design is what it is, a sentence for each part.
    pub reasons: Vec<String>,
    /// What each change to the search's design did in the race.
    pub gains: Vec<Gain>,
    /// None if the trace could not be replayed.
    pub ceiling: Option<Ceiling>,
    /// Why each usual peer that did not run could not.
    pub skipped: Vec<String>,
    /// Where it is published, as an absolute path.
    pub folder: PathBuf,
    /// Whether the design was made from traces of other runs.
    pub is_held_out: bool,
    pub(crate) work: TempDir,
}

impl Tuning {
    /// Writes the trace with those of its workers, the very allocator that was measured, and `reports` by relative path and
    /// content. If any but a worker's trace cannot be written, none is.
    pub fn publish(&self, reports: Vec<(String, String)>) -> Result<()> {
        publish(&self.folder, self.work.path(), &self.compared.0, reports)
    }
}

/// The name and the content of each.
pub(crate) fn files_in(folder: &Path) -> std::io::Result<Vec<(String, Vec<u8>)>> {
    let read = |entry: fs::DirEntry| {
        Ok((entry.file_name().to_string_lossy().into_owned(), fs::read(entry.path())?))
    };
    fs::read_dir(folder)?.map(|entry| read(entry?)).collect()
}

pub(crate) fn publish(
    folder: &Path,
    work: &Path,
    lead: &Trace,
    reports: Vec<(String, String)>,
) -> Result<()> {
    let mut files: Vec<(String, Vec<u8>)> =
        reports.into_iter().map(|(name, text)| (name, text.into())).collect();
    files.extend(files_in(&work.join(ALLOCATOR_FOLDER))?);
    let mut traces = lead.relatives()?;
    traces.retain(|it| it.origin.executable == lead.origin().executable);
    // Numbers, not process ids, so that the next job's workers replace these.
    let destination = |number: usize| match number {
        0 => folder.join(TRACE_FILE),
        _ => folder.join(TRACE_FILE).with_extension(format!("worker-{number}.hst")),
    };
    let unwritable = |number| move || format!("cannot write {}", destination(number).display());
    let copy = |number: usize| {
        fs::create_dir_all(folder)?;
        let staged = StagedFile::create(&destination(number))?;
        std::io::copy(&mut File::open(&traces[number].path)?, &mut staged.file()).map(|_| staged)
    };
    undivided(|| {
        let staged = copy(0).with_context(unwritable(0))?;
        write_folder(folder, &files)?;
        // There may be more of these than a process may have files open.
        for number in 1..traces.len() {
            copy(number).and_then(StagedFile::commit).with_context(unwritable(number))?;
        }
        staged.commit().with_context(unwritable(0))?;
        crate::unfinished::remove(folder);
        Ok(())
    })
}
