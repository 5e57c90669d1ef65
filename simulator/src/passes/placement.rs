//! The first pass: each batch is decoded once and placed by the allocators of a turn in parallel.

use anyhow::Result;
use heapsmith_trace::{AccessBatch, Trace};
use rayon::prelude::*;

use crate::Comparison;
use crate::passes::batches::{Batches, LARGEST_BATCH};
use crate::passes::placer::Placer;
use crate::results::add_sample;
use crate::room::{HeapSize, Watch};
use crate::simulation::Step;

const SAMPLES: u64 = 256;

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
    let mut batches = Batches::new(trace);
    let (mut reader, mut live_bytes) = (trace.accesses(), Vec::new());
    let (mut accesses, mut next_accesses) = (AccessBatch::default(), AccessBatch::default());
    let mut has_accesses = with_accesses && reader.read(&mut accesses)?;
    let (mut runs_done, mut accesses_done) = (0, 0);
    loop {
        let runs = &accesses.runs()[runs_done..];
        let until_last_run = runs.last().map_or(u64::MAX, |run| run.calls - batches.end());
        let until_peak =
            summary.calls_at_peak.checked_sub(batches.end()).filter(|&calls| calls > 0);
        let most = until_peak.unwrap_or(u64::MAX).min(until_last_run).min(calls_per_sample);
        let has_calls = batches.advance(most.min(LARGEST_BATCH) as usize)?;
        if !has_calls && !has_accesses {
            let results =
                placers.into_iter().map(|placer| placer.finish(summary, &batches.bounds)).collect();
            return Ok(Comparison {
                results,
                live_bytes,
                workers: Vec::new(),
                max_heap_bytes: None,
                largest_reservation_bytes: batches.largest_reservation_bytes(),
            });
        }
        let due = runs.partition_point(|run| run.calls <= batches.end());
        let step = Step { calls: &batches, accesses: &accesses, runs };
        let needs_more = has_accesses && due == runs.len();
        let ((), has_more) = rayon::join(
            || {
                let placers = placers.par_iter_mut().with_max_len(1);
                placers.for_each(|placer| placer.take(step, calls_per_sample));
            },
            || if needs_more { reader.read(&mut next_accesses) } else { Ok(has_accesses) },
        );
        has_accesses = has_more?;
        watch.look()?;
        if !batches.calls().is_empty() && batches.end() == summary.calls_at_peak {
            let at_once = placers.len().min(rayon::current_num_threads());
            watch.make_sure_of(heap.fragmentation().times(at_once))?;
            placers.par_iter_mut().for_each(|placer| placer.measure_fragmentation(&batches));
        }
        runs_done += due;
        if needs_more {
            accesses_done += runs.last().map_or(0, |run| run.range.end as u64);
            runs_done = 0;
            std::mem::swap(&mut accesses, &mut next_accesses);
        }
        if has_calls {
            add_sample(&mut live_bytes, batches.end(), batches.live_bytes(), calls_per_sample);
        }
        let all =
            summary.calls() as f64 + if with_accesses { summary.accesses as f64 } else { 0.0 };
        progress((batches.end() + accesses_done) as f64 / all);
    }
}
