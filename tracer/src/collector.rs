//! Finds the ring of each process that the command starts, drains them all, and keeps the trace
//! of the busiest: a wrapper such as `sh -c` or `timeout` is not what the user meant.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use heapsmith_trace::{Origin, TraceWriter};

use crate::numbering::Numbering;
use crate::ring::Ring;

/// A ring takes several times this long to fill at the fastest rate of calls.
const PAUSE: Duration = Duration::from_micros(300);
/// Reading right behind the writer would pull its cache lines away on every call.
const RECORDS_WORTH_A_PASS: u64 = 4096;

/// The unfinished trace of one process.
pub(crate) struct ProcessTrace {
    pub command: Vec<String>,
    pub writer: TraceWriter,
}

#[derive(Default)]
pub(crate) struct Collected {
    pub busiest: Option<ProcessTrace>,
    pub processes: usize,
}

impl Collected {
    fn offer(&mut self, trace: ProcessTrace) {
        self.processes += 1;
        let calls = |trace: &ProcessTrace| trace.writer.summary().calls();
        if self.busiest.as_ref().is_none_or(|busiest| calls(&trace) >= calls(busiest)) {
            self.busiest = Some(trace);
        }
    }
}

struct Source {
    ring: Ring,
    command: Vec<String>,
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
        sources.extend(new_sources(ring_folder, output)?);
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
            collected.offer(ProcessTrace { command: source.command, writer });
        }
        if last_pass {
            return Ok(collected);
        }
        if records < RECORDS_WORTH_A_PASS {
            std::thread::sleep(PAUSE);
        }
    }
}

fn new_sources(ring_folder: &Path, output: &Path) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for entry in fs::read_dir(ring_folder).context("cannot list the recorder's folder")? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "ring") {
            let ring = Ring::take(&path).context("cannot open a process's records")?;
            let command = ring.command();
            let writer = TraceWriter::create(output, &Origin::new(command.clone(), "preload"))?;
            sources.push(Source { ring, command, numbering: Numbering::new(writer) });
        }
    }
    Ok(sources)
}
