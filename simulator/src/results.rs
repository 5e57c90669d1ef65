//! What a comparison finds. Field names are those of `compare --json`.

use hdrhistogram::Histogram;
use heapsmith_models::{Cause, Stop};
use serde::Serialize;

/// All contenders' results on one trace.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// In the order that the contenders were given.
    pub results: Vec<AllocatorResult>,
    /// The program's requested bytes over time.
    pub live_bytes: Vec<Sample>,
}

/// Where footprint and latency figures come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// Real code, on this machine.
    Measured,
    /// A model, on the simulated machine.
    Simulated,
}

/// One allocator on one trace. After a failure, figures cover the calls before it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AllocatorResult {
    /// As the user named it.
    pub allocator: String,
    /// Whether it ran as real code.
    pub basis: Basis,
    /// Why it did not reach the end of the trace.
    pub failure: Option<Failure>,
    /// The most memory that it held in use, metadata and rounding included.
    pub peak_footprint_bytes: u64,
    /// When the program's live bytes peaked, if it got that far.
    #[serde(flatten)]
    pub fragmentation: Option<Fragmentation>,
    /// Absent after a failure, and when only placement was asked for.
    pub latency_ns: Option<Latency>,
    /// Absent when only placement was asked for.
    #[serde(flatten)]
    pub misses: Option<Misses>,
    /// Its footprint over time.
    #[serde(skip)]
    pub footprint: Vec<Sample>,
}

/// The most bytes seen in a stretch of the trace.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// Calls made by the end of the stretch.
    pub calls: u64,
    /// Bytes.
    pub bytes: u64,
}

/// Where and why an allocator gave up.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// The call, counted from 1.
    pub call: u64,
    /// Whether it had no room, as opposed to crashing or being stopped.
    pub out_of_memory: bool,
    /// In words.
    pub reason: String,
}

impl Failure {
    pub(crate) fn new(batch_start: u64, stop: Stop) -> Self {
        Self {
            call: batch_start + stop.index as u64 + 1,
            out_of_memory: matches!(stop.cause, Cause::OutOfMemory(_)),
            reason: stop.cause.to_string(),
        }
    }
}

/// Waste inside and between blocks.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Fragmentation {
    /// 1 − requested bytes / bytes in their blocks.
    pub internal_fragmentation: f64,
    /// 1 − largest free block / `free_bytes`.
    pub external_fragmentation: f64,
    /// Held memory between the live blocks.
    pub free_bytes: u64,
}

/// Nanoseconds per call.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Latency {
    /// When measured, the median of `round_means`.
    pub mean: f64,
    /// The median call.
    pub p50: f64,
    /// The 99th percentile.
    pub p99: f64,
    /// The 99.9th percentile.
    pub p99_9: f64,
    /// The slowest call.
    pub max: f64,
    /// The mean of each timed replay. Allocators ran interleaved in each, so these pair up.
    pub round_means: Vec<f64>,
}

impl Latency {
    pub(crate) fn new(mean: f64, calls: &Histogram<u64>, units_per_ns: f64) -> Self {
        let [p50, p99, p99_9, max] = [0.5, 0.99, 0.999, 1.0]
            .map(|quantile| calls.value_at_quantile(quantile) as f64 / units_per_ns);
        Self { mean, p50, p99, p99_9, max, round_means: Vec::new() }
    }
}

pub(crate) fn latency_histogram() -> Histogram<u64> {
    Histogram::new_with_max(1 << 48, 3).expect("the bounds are valid")
}

/// Simulated misses. All but the `allocator_` ones are of estimated object accesses alone.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Misses {
    /// In the first-level data cache.
    pub l1d_misses: u64,
    /// In the second-level cache.
    pub l2_misses: u64,
    /// In the last-level cache.
    pub llc_misses: u64,
    /// In the first-level data TLB.
    pub dtlb_misses: u64,
    /// In both TLB levels.
    pub page_walks: u64,
    /// How many more L1 misses there are with the allocator's metadata. Models only.
    pub allocator_l1d_misses: Option<u64>,
    /// How many more TLB misses there are with the allocator's metadata. Models only.
    pub allocator_dtlb_misses: Option<u64>,
}
