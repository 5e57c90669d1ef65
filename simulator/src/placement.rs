//! The first pass: each batch is decoded once and placed by all allocators in parallel.

use anyhow::Result;
use heapsmith_models::{Allocator, Observer};
use heapsmith_trace::Trace;
use rayon::prelude::*;

use crate::batches::Batches;
use crate::touches::Touches;
use crate::{AllocatorResult, Comparison, Contender, Failure, Machine, Sample, fragmentation};

/// Small enough to stay in the second-level cache between decoding and placing.
const LARGEST_BATCH: u64 = 16_384;
const SAMPLES: u64 = 256;

pub(crate) struct Placer {
    allocator: Box<dyn Allocator>,
    touches: Option<Touches>,
    result: AllocatorResult,
}

impl Placer {
    /// Without a machine, only addresses are worked out.
    pub fn new(
        contender: &Contender,
        allocator: Box<dyn Allocator>,
        machine: Option<&Machine>,
    ) -> Self {
        let result = AllocatorResult {
            allocator: contender.name().to_owned(),
            basis: contender.basis(),
            failure: None,
            peak_footprint_bytes: 0,
            fragmentation: None,
            latency_ns: None,
            misses: None,
            footprint: Vec::new(),
        };
        Self {
            allocator,
            touches: machine.map(|machine| Touches::new(machine, contender.basis())),
            result,
        }
    }

    fn serve(&mut self, batch: &Batches, calls_at_peak: u64, calls_per_sample: u64) {
        if self.result.failure.is_some() {
            return;
        }
        let observer = self.touches.as_mut().map(|touches| touches as &mut dyn Observer);
        if let Err(stop) = self.allocator.serve(batch.calls(), observer) {
            self.result.failure = Some(Failure::new(batch.start, stop));
            return;
        }
        add_sample(
            &mut self.result.footprint,
            batch.end(),
            self.allocator.footprint().bytes,
            calls_per_sample,
        );
        if batch.end() == calls_at_peak {
            let blocks = self.allocator.live_blocks();
            self.result.fragmentation =
                fragmentation::measure(blocks, batch.live_bytes(), |page| {
                    self.allocator.holds_page(page)
                });
        }
    }

    fn finish(self) -> AllocatorResult {
        AllocatorResult {
            peak_footprint_bytes: self.allocator.footprint().peak_bytes,
            misses: self.touches.as_ref().map(Touches::misses),
            latency_ns: self
                .touches
                .filter(|_| self.result.failure.is_none())
                .and_then(|touches| touches.latency()),
            ..self.result
        }
    }
}

fn add_sample(samples: &mut Vec<Sample>, calls: u64, bytes: u64, calls_per_sample: u64) {
    match samples.last_mut() {
        Some(last) if last.calls / calls_per_sample == calls / calls_per_sample => {
            *last = Sample { calls, bytes: bytes.max(last.bytes) };
        }
        _ => samples.push(Sample { calls, bytes }),
    }
}

/// `progress` hears the number of calls made so far.
pub(crate) fn place(
    trace: &Trace,
    mut placers: Vec<Placer>,
    progress: impl Fn(u64),
) -> Result<Comparison> {
    let calls_at_peak = trace.summary().calls_at_peak;
    let calls_per_sample = trace.summary().calls().div_ceil(SAMPLES).max(1);
    let (mut batches, mut live_bytes) = (Batches::new(trace), Vec::new());
    loop {
        let until_peak =
            calls_at_peak.checked_sub(batches.end()).filter(|&calls| calls > 0).unwrap_or(u64::MAX);
        if !batches.advance(until_peak.min(calls_per_sample).min(LARGEST_BATCH) as usize)? {
            return Ok(Comparison {
                results: placers.into_iter().map(Placer::finish).collect(),
                live_bytes,
            });
        }
        placers
            .par_iter_mut()
            .with_max_len(1)
            .for_each(|placer| placer.serve(&batches, calls_at_peak, calls_per_sample));
        add_sample(&mut live_bytes, batches.end(), batches.live_bytes(), calls_per_sample);
        progress(batches.end());
    }
}
