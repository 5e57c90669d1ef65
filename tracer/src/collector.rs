//! Finds the ring of each process that the command starts, drains them all, and keeps the trace
//! of the busiest: a wrapper such as `sh -c` or `timeout` is not what the user meant.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use heapsmith_trace::{Origin, TraceWriter};
use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};

use crate::numbering::Numbering;
use crate::ring::Ring;

/// A ring takes several times this long to fill at the fastest rate of calls.
const PAUSE: Duration = Duration::from_micros(300);
/// Reading right behind the writer would pull its cache lines away on every call.
const RECORDS_WORTH_A_PASS: u64 = 4096;

#[derive(Default)]
pub(crate) struct Collected {
    /// The unfinished trace with the most calls.
    pub busiest: Option<TraceWriter>,
    /// Those that had a ring.
    pub process_ids: HashSet<String>,
    /// Those that could not make one.
    pub failed_processes: usize,
}

impl Collected {
    /// Rings are named `PID-TIME.ring`; a file without the extension is one that was not finished.
    fn new_sources(&mut self, ring_folder: &Path, output: &Path) -> Result<Vec<Source>> {
        let mut sources = Vec::new();
        self.failed_processes = 0;
        for entry in fs::read_dir(ring_folder).context("cannot list the recorder's folder")? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let Some((process_id, _)) =
                name.strip_suffix(".ring").and_then(|stem| stem.split_once('-'))
            else {
                self.failed_processes += 1;
                continue;
            };
            if self.process_ids.is_empty() {
                // Each ring needs a descriptor. The program has started, and keeps its own limit.
                let _ = getrlimit(RLIMIT_NOFILE)
                    .and_then(|(_, most)| setrlimit(RLIMIT_NOFILE, most, most));
            }
            self.process_ids.insert(process_id.to_owned());
            let ring = Ring::take(&entry.path()).context("cannot open a process's records")?;
            let writer = TraceWriter::deferred(output, &Origin::new(ring.command(), "preload"));
            sources.push(Source { ring, numbering: Numbering::new(writer) });
        }
        Ok(sources)
    }

    fn offer(&mut self, trace: TraceWriter) {
        let calls = |trace: &TraceWriter| trace.summary().calls();
        if self.busiest.as_ref().is_none_or(|busiest| calls(&trace) >= calls(busiest)) {
            self.busiest = Some(trace);
        }
    }
}

struct Source {
    ring: Ring,
    numbering: Numbering,
}

/// Runs until `command_ended` is set. Each trace is staged beside `output`.
pub(crate) fn collect(
    ring_folder: &Path,
    output: &Path,
    command_ended: &AtomicBool,
) -> Result<Collected> {
    let (mut collected, mut sources) = (Collected::default(), Vec::new());
    loop {
        let last_pass = command_ended.load(Ordering::Acquire);
        sources.extend(collected.new_sources(ring_folder, output)?);
        let mut records = 0;
        for mut source in std::mem::take(&mut sources) {
            let gone = source.ring.writer_has_gone();
            records +=
                source.ring.drain(gone || last_pass, |record| source.numbering.add(record))?;
            if !(gone || last_pass) {
                sources.push(source);
                continue;
            }
            let mut writer = source.numbering.writer;
            if !gone || source.ring.writer_gave_up() {
                writer.mark_truncated();
            }
            collected.offer(writer);
        }
        if last_pass {
            return Ok(collected);
        }
        if records < RECORDS_WORTH_A_PASS {
            std::thread::sleep(PAUSE);
        }
    }
}
