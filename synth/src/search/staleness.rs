//! Whether a design still suits a program, judged by the estimator so that the answer never varies.

use anyhow::Result;
use heapsmith_trace::Trace;

use crate::pipeline::require_heaps;
use crate::replay::calls::Calls;
use crate::replay::estimator::Estimator;
use crate::replay::matching::idle_groups;
use crate::{Cost, Design, Finalist, Requirements, Search};

/// A smaller difference in memory is none.
const NEGLIGIBLE_BYTES: u64 = 64 << 10;

/// A stored design beside the finalists of a fresh search for its goal. Timing may choose any of
/// those, so it is only behind as far as it is behind them all.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Staleness {
    /// The stored design's.
    pub estimate: Cost,
    /// Its time over the slowest finalist's; at least 1.
    pub time_ratio: f64,
    /// Its peak or its mean over the largest of the finalists', whichever is more; at least 1.
    pub memory_ratio: f64,
    /// Whether it needs more than its own `max_heap_bytes`.
    pub is_over_limit: bool,
    /// How many of its groups get no object, as when the program has been rebuilt.
    pub idle_groups: usize,
    /// How many of the traces are of another program.
    pub foreign_traces: usize,
}

impl Staleness {
    /// Whether the design should be made again. The tolerances are in per cent.
    pub fn is_stale(&self, time_tolerance: u32, memory_tolerance: u32) -> bool {
        let exceeds = |ratio: f64, percent: u32| ratio > 1.0 + f64::from(percent) / 100.0;
        self.is_over_limit
            || self.foreign_traces > 0
            || self.idle_groups > 0
            || exceeds(self.time_ratio, time_tolerance)
            || exceeds(self.memory_ratio, memory_tolerance)
    }

    /// For the design's own target. `progress` hears the share done.
    pub fn of(design: &Design, traces: &[Trace], progress: &dyn Fn(f64)) -> Result<Self> {
        require_heaps(traces)?;
        design.check()?;
        let Design { goal, target, alignment, hardened, max_heap_bytes, .. } = *design;
        let max_heap_bytes = (max_heap_bytes > 0).then_some(max_heap_bytes);
        let requirements = Requirements {
            alignment,
            hardened,
            ..Requirements::new(Some(goal), max_heap_bytes, target)
        };
        let finalists = Search::run(traces, &[], &requirements, progress)?.finalists;
        let calls: Vec<Calls> = traces.iter().map(Calls::of).collect::<Result<_>>()?;
        let estimator = Estimator::compile(design, target)?;
        let estimate = estimator.estimate(design, &calls)?;
        // What real runs chose cannot be judged here, so the fresh designs get it too.
        let with_choices = |finalist: &Finalist| {
            let mut fresh = finalist.design.with(&design.choices);
            // A group for long-lived objects brings this with it.
            if !design.retention_learns {
                (fresh.retention_learns, fresh.retained_kib) = (false, design.retained_kib);
            }
            match fresh == finalist.design {
                true => Ok(finalist.estimate),
                false => estimator.estimate(&fresh, &calls),
            }
        };
        let estimates: Vec<Cost> = finalists.iter().map(with_choices).collect::<Result<_>>()?;

        let fresh = || estimates.iter().copied();
        let slowest = fresh().map(|cost| cost.ns_per_call).fold(0.0, f64::max);
        let excess = |bytes: fn(Cost) -> u64| {
            let (own, largest) = (bytes(estimate), fresh().map(bytes).fold(1, u64::max));
            if own > largest + NEGLIGIBLE_BYTES { own as f64 / largest as f64 } else { 1.0 }
        };
        Ok(Self {
            estimate,
            time_ratio: (estimate.ns_per_call / slowest).max(1.0),
            memory_ratio: excess(|cost| cost.peak_bytes).max(excess(|cost| cost.mean_bytes)),
            is_over_limit: !requirements.allows(estimate)
                || (!target.is_hosted() && !design.keeps_to_limit(traces)?),
            idle_groups: idle_groups(design, traces)?,
            foreign_traces: (traces
                .iter()
                .filter(|trace| trace.share().leads)
                .map(|trace| design.is_foreign_to(trace).map(usize::from)))
            .sum::<Result<_>>()?,
        })
    }
}
