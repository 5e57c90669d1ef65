//! The most that any allocator could gain for a program, apart from where it puts things.

use std::num::NonZero;

use anyhow::Result;
use heapsmith_bench::Measurement;
use heapsmith_simulator::{Comparer, Contender, Options, Progress};
use heapsmith_trace::Trace;
use serde::{Deserialize, Serialize};

/// A heap of this size fits a core's second-level cache, so where its objects lie hardly matters.
const CACHED_HEAP_BYTES: u64 = 1 << 20;
/// A share below this is lost in the noise of code placement.
const NEGLIGIBLE: f64 = 0.02;

/// Estimated from one replay on glibc, beside one real run.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ceiling {
    /// Of the program's CPU time: its calls, and the page faults of its heap.
    pub time_share: f64,
    /// Of its peak resident memory: what its heap holds beyond the live bytes.
    pub memory_share: f64,
    /// Whether both are negligible, and the heap is too small for placement to matter.
    pub nothing_to_win: bool,
}

impl Ceiling {
    /// None if glibc cannot replay the trace.
    pub(crate) fn of(trace: &Trace, run: &Measurement, progress: Progress) -> Result<Option<Self>> {
        let mut options = Options::default();
        (options.caches, options.rounds) = (false, NonZero::<usize>::MIN);
        let comparison =
            Comparer::new(options)?.compare(trace, &[Contender::parse("glibc")?], progress)?;
        let (glibc, live_bytes) = (&comparison.results[0], trace.summary().peak_live_bytes);
        Ok(glibc.latency_ns.as_ref().map(|latency| {
            let seconds = latency.mean * trace.share().program_calls as f64 / 1e9;
            let spare_bytes = glibc.peak_footprint_bytes.saturating_sub(live_bytes) as f64;
            let [time_share, memory_share] =
                [seconds / run.cpu_seconds, spare_bytes / run.resident_bytes].map(|it| it.min(1.0));
            let nothing_to_win =
                time_share.max(memory_share) < NEGLIGIBLE && live_bytes < CACHED_HEAP_BYTES;
            Self { time_share, memory_share, nothing_to_win }
        }))
    }
}
