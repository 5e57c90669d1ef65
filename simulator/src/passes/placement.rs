//! The first pass: each batch is decoded once and placed by the allocators of a turn in parallel.

use std::sync::Arc;

use anyhow::Result;
use heapsmith_trace::{AccessBatch, Accesses, Trace};

use crate::Comparison;
use crate::passes::batches::{Batch, Batches, LARGEST_BATCH};
use crate::passes::placer::Placer;
use crate::passes::relay::relay;
use crate::results::add_sample;
use crate::room::{HeapSize, Watch};
use crate::simulation::Step;

const SAMPLES: u64 = 256;

/// Calls, and the batch that has the accesses among them.
struct Piece {
    calls: Batch,
    accesses: Arc<AccessBatch>,
    first_run: usize,
    is_at_peak: bool,
}

/// Reads accesses into the buffers that no piece holds any more.
struct Buffers<'a> {
    /// Until the end.
    reader: Option<Accesses<'a>>,
    /// The latest comes last.
    buffers: Vec<Arc<AccessBatch>>,
    runs_done: usize,
    accesses_done: u64,
}

impl Buffers<'_> {
    /// The one that has the next run, or an empty one at the end.
    fn current(&mut self) -> Result<Arc<AccessBatch>> {
        let runs = self.buffers[self.buffers.len() - 1].runs();
        if let Some(reader) = self.reader.as_mut().filter(|_| self.runs_done == runs.len()) {
            self.accesses_done += runs.last().map_or(0, |run| run.range.end as u64);
            let spare = self.buffers.iter().rposition(|buffer| Arc::strong_count(buffer) == 1);
            let mut buffer = spare.map_or_else(Arc::default, |index| self.buffers.remove(index));
            if !reader.read(Arc::make_mut(&mut buffer))? {
                self.reader = None;
            }
            self.buffers.push(buffer);
            self.runs_done = 0;
        }
        Ok(Arc::clone(&self.buffers[self.buffers.len() - 1]))
    }
}

/// `progress` hears the share that is done.
pub(crate) fn place(
    trace: &Trace,
    mut placers: Vec<Placer>,
    with_accesses: bool,
    heap: HeapSize,
    watch: &mut Watch,
    progress: impl Fn(f64),
) -> Result<Comparison> {
    let summary = trace.summary();
    let calls_per_sample = summary.calls().div_ceil(SAMPLES).max(1);
    let all = summary.calls() as f64 + if with_accesses { summary.accesses as f64 } else { 0.0 };
    let at_once = placers.len().min(rayon::current_num_threads());
    let (mut batches, mut live_bytes) = (Batches::new(trace), Vec::new());
    let reader = with_accesses.then(|| trace.accesses());
    let mut buffered =
        Buffers { reader, buffers: vec![Arc::default()], runs_done: 0, accesses_done: 0 };
    let make = || {
        let (accesses, first_run) = (buffered.current()?, buffered.runs_done);
        let (runs, made) = (&accesses.runs()[first_run..], batches.batch.end());
        let until_last_run = runs.last().map_or(u64::MAX, |run| run.calls - made);
        let until_peak = summary.calls_at_peak.checked_sub(made).filter(|&calls| calls > 0);
        let most = until_peak.unwrap_or(u64::MAX).min(until_last_run).min(calls_per_sample);
        let has_calls = batches.advance(most.min(LARGEST_BATCH) as usize)?;
        if !has_calls && runs.is_empty() {
            return Ok(None);
        }
        let calls = batches.batch.clone();
        buffered.runs_done += runs.partition_point(|run| run.calls <= calls.end());
        watch.look()?;
        let is_at_peak = !calls.calls().is_empty() && calls.end() == summary.calls_at_peak;
        if is_at_peak {
            watch.make_sure_of(heap.fragmentation().times(at_once))?;
        }
        if has_calls {
            add_sample(&mut live_bytes, calls.end(), calls.live_bytes, calls_per_sample);
        }
        progress((calls.end() + buffered.accesses_done) as f64 / all);
        Ok(Some(Piece { calls, accesses, first_run, is_at_peak }))
    };
    relay(&mut placers, make, |placer, Piece { calls, accesses, first_run, is_at_peak }| {
        let runs = &accesses.runs()[*first_run..];
        placer.take(Step { calls, accesses, runs }, calls_per_sample);
        if *is_at_peak {
            placer.measure_fragmentation(calls);
        }
    })?;
    let finish = |placer: Placer| placer.finish(summary, &batches.batch.bounds);
    Ok(Comparison {
        results: placers.into_iter().map(finish).collect(),
        live_bytes,
        workers: Vec::new(),
        max_heap_bytes: None,
        is_of_window: trace.origin().window.is_some(),
        explanation: None,
        largest_reservation_bytes: batches.largest_reservation_bytes(),
    })
}
