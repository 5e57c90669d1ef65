//! What a comparison finds. Field names are those of `compare --json`.

pub(crate) mod cycles;
pub(crate) mod fragmentation;
pub(crate) mod lower_bound;
pub(crate) mod recommendation;
pub(crate) mod run_time;
mod whole;

use std::sync::Arc;

use hdrhistogram::Histogram;
use heapsmith_choice::Spread;
use heapsmith_models::{Cause, Stop};
use heapsmith_sites::Place;
use heapsmith_trace::Trace;
use serde::Serialize;

use self::run_time::RunTime;

/// With fewer, the 99.9th percentile is one of the slowest twenty, which a few interrupts decide.
const CALLS_FOR_A_TAIL: u64 = 20_000;

/// All contenders' results on one trace.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// In the order that the contenders were given.
    pub results: Vec<AllocatorResult>,
    /// The program's requested bytes over time.
    pub live_bytes: Vec<Sample>,
    /// The same real allocators on traces that stand for the trace's workers, if it has any.
    pub workers: Vec<(Arc<Trace>, Comparison)>,
    /// From the [`Options`](crate::Options).
    pub max_heap_bytes: Option<u64>,
    /// The largest mapping that the program made with no access rights. No figure includes those.
    pub largest_reservation_bytes: u64,
    /// Whether the trace is a window, so that no figure of memory holds for its process.
    pub is_of_window: bool,
    /// Of the worst lasting waste, if that was asked for.
    pub explanation: Option<crate::Explanation>,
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
    /// Whether the program ran on it while it was recorded.
    pub is_current: bool,
    /// Why it did not reach the end of the trace.
    pub failure: Option<Failure>,
    /// The most memory that it held in use, metadata and rounding included.
    pub peak_footprint_bytes: u64,
    /// The mean of what it held: over time, or over calls if the trace has no clock.
    pub mean_footprint_bytes: u64,
    /// What it held at the end of the trace.
    pub final_footprint_bytes: u64,
    /// How far off those can be in another run; 0 if no real code ran.
    #[serde(skip)]
    pub footprint_noise_bytes: u64,
    /// The same peak for each of the models that it combines.
    #[serde(skip_serializing_if = "is_single")]
    pub component_peak_bytes: Vec<u64>,
    /// See [`heapsmith_models::Allocator::reach_bytes`].
    #[serde(skip)]
    pub(crate) reach_bytes: Option<u64>,
    /// Those that real code took when every page of each object was touched.
    #[serde(skip)]
    pub(crate) page_faults: Option<u64>,
    /// The peak of the live objects, each rounded up to this allocator's alignment.
    pub lower_bound_bytes: u64,
    /// Whether its footprint, lower bound and smallest heap include the program's own mappings.
    pub serves_mappings: bool,
    /// If not, the memory that those need besides.
    pub unserved_mapping_bytes: u64,
    /// Peak live bytes, with the mappings that it serves.
    #[serde(skip)]
    pub peak_requested_bytes: u64,
    /// For a model, if it was searched for and there is one.
    pub smallest_heap_bytes: Option<u64>,
    /// For a model that could be small enough: whether it completes in a heap of just the stated limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completes_at_max_heap: Option<bool>,
    /// Up to the end of its first call: measured, or simulated with the largest heap below.
    pub start_up_ns: Option<f64>,
    /// What another run could give for that.
    #[serde(skip)]
    pub start_up_spread: Option<Spread>,
    /// For a model, on the first machine.
    pub start_up_by_heap: Vec<StartUp>,
    /// Of the real code, where there is any of its own.
    pub code_bytes: Option<u64>,
    /// Whether freed memory is used again.
    #[serde(skip)]
    pub frees: bool,
    /// When the program's live bytes peaked, if it got that far.
    #[serde(flatten)]
    pub fragmentation: Option<Fragmentation>,
    /// Its heap at that moment.
    #[serde(skip)]
    pub heap_map: Option<HeapMap>,
    /// Absent after a failure, and without the timing or the caches that it would come from.
    pub latency_ns: Option<Latency>,
    /// On the first machine. Absent if no caches were simulated.
    #[serde(flatten)]
    pub misses: Option<Misses>,
    /// Its footprint over time.
    #[serde(skip)]
    pub footprint: Vec<Sample>,
    /// On each machine. Empty if no caches were simulated.
    #[serde(skip)]
    pub machines: Vec<MachineResult>,
}

fn is_single(peaks: &[u64]) -> bool {
    peaks.len() <= 1
}

/// A model's simulated start-up.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct StartUp {
    /// The heap that it was given.
    pub heap_bytes: u64,
    /// Absent if it cannot start in so little.
    pub ns: Option<f64>,
}

/// Simulated nanoseconds for one kind of call.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct CallCost {
    /// Over all such calls.
    pub mean: f64,
    /// Their standard deviation.
    pub deviation: f64,
}

/// The most bytes seen in a stretch of the trace.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// Calls made by the end of the stretch.
    pub calls: u64,
    /// Bytes.
    pub bytes: u64,
}

pub(crate) fn add_sample(samples: &mut Vec<Sample>, calls: u64, bytes: u64, calls_per_sample: u64) {
    match samples.last_mut() {
        Some(last) if last.calls / calls_per_sample == calls / calls_per_sample => {
            *last = Sample { calls, bytes: bytes.max(last.bytes) };
        }
        _ => samples.push(Sample { calls, bytes }),
    }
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

/// Live blocks and the free memory between them, in order of address. Pages that are not held are left out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HeapMap {
    /// Of it all.
    pub bytes: u64,
    /// For each of its equal parts, the share in live blocks.
    pub used_shares: Vec<f32>,
}

/// Nanoseconds per call. A measured percentile is absent if it is less than the clock's step.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Latency {
    /// When measured, the median of `round_means`.
    pub mean: f64,
    /// The median call.
    pub p50: Option<f64>,
    /// The 99th percentile.
    pub p99: Option<f64>,
    /// The 99.9th percentile.
    pub p99_9: Option<f64>,
    /// The slowest call.
    pub max: Option<f64>,
    /// When measured, the least time by which two readings of the clock can differ.
    pub clock_step: Option<f64>,
    /// The mean of each timed replay. Allocators ran interleaved in each, so these pair up.
    pub round_means: Vec<f64>,
    /// Pairs of N and the time that one call in N exceeds, as far as there were calls.
    #[serde(skip)]
    pub tail: Vec<(f64, f64)>,
    #[serde(skip)]
    calls: u64,
    /// Those whose time is in the mean.
    #[serde(skip)]
    pub(crate) page_faults: u64,
}

impl Latency {
    pub(crate) fn new(
        mean: f64,
        calls: &Histogram<u64>,
        units_per_ns: f64,
        clock_step: Option<f64>,
    ) -> Self {
        let at = |quantile: f64| {
            let ns = calls.value_at_quantile(quantile) as f64 / units_per_ns;
            clock_step.is_none_or(|step| ns >= step).then_some(ns)
        };
        let [p50, p99, p99_9, max] = [0.5, 0.99, 0.999, 1.0].map(at);
        let rarities = std::iter::successors(Some(1.25), |rarity| Some(rarity * 1.25));
        let rarities = rarities.take_while(|&rarity| rarity <= calls.len() as f64);
        let tail = rarities.filter_map(|rarity| Some((rarity, at(1.0 - 1.0 / rarity)?))).collect();
        let (round_means, calls) = (Vec::new(), calls.len());
        Self { mean, p50, p99, p99_9, max, clock_step, round_means, tail, calls, page_faults: 0 }
    }

    fn of_means(mean: f64, round_means: Vec<f64>) -> Self {
        let (p50, p99, p99_9, max, clock_step) = Default::default();
        Self {
            mean,
            p50,
            p99,
            p99_9,
            max,
            clock_step,
            round_means,
            tail: Vec::new(),
            calls: 0,
            page_faults: 0,
        }
    }

    /// What another run could give for the mean.
    pub fn mean_spread(&self) -> Spread {
        match &self.round_means[..] {
            [] => Spread::exactly(self.mean),
            rounds => Spread::of_rounds(rounds),
        }
    }

    /// The same for the 99.9th percentile, which is measured in one replay only.
    pub fn tail_spread(&self) -> Spread {
        match (self.clock_step, self.p99_9) {
            (None, ns) => Spread::exactly(ns.unwrap_or(0.0)),
            _ if self.calls < CALLS_FOR_A_TAIL => Spread { low: 0.0, high: f64::INFINITY },
            (Some(step), None) => Spread { low: 0.0, ..Spread::of_rounds(&[step]) },
            (Some(_), Some(ns)) => Spread::of_rounds(&[ns]),
        }
    }
}

pub(crate) fn latency_histogram() -> Histogram<u64> {
    Histogram::new_with_max(1 << 48, 3).expect("the bounds are valid")
}

/// Simulated misses. All but the `allocator_` ones are of the program's accesses alone, and absent
/// if the trace has none. A sampled trace does not give `allocator_dtlb_misses`.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Misses {
    /// In the first-level data cache.
    pub l1d_misses: Option<u64>,
    /// In the second-level cache.
    pub l2_misses: Option<u64>,
    /// In the last-level cache.
    pub llc_misses: Option<u64>,
    /// In the first-level data TLB.
    pub dtlb_misses: Option<u64>,
    /// In both TLB levels.
    pub page_walks: Option<u64>,
    /// How many more L1 misses there are with the allocator's own accesses, if it reports them.
    pub allocator_l1d_misses: Option<u64>,
    /// How many more TLB misses there are with the allocator's own accesses, if it reports them.
    pub allocator_dtlb_misses: Option<u64>,
}

/// One allocator on one machine. All of it is simulated, and scaled if the trace is sampled.
/// Traffic and the walks' references are absent unless the trace has every access.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MachineResult {
    /// As the user named it.
    pub machine: String,
    /// By level.
    #[serde(skip)]
    pub misses: Misses,
    /// A model's depends on the machine.
    #[serde(skip)]
    pub latency_ns: Option<Latency>,
    /// Of `malloc` and aligned allocations, if it reports its own accesses.
    pub malloc_ns: Option<CallCost>,
    /// Likewise of `free`.
    pub free_ns: Option<CallCost>,
    /// Steps of a model's linear searches that were charged for, but not taken through the caches.
    pub unsimulated_steps: u64,
    /// Whether any of the heap has 2 MiB pages, by the machine's choice or the allocator's.
    pub huge_pages: bool,
    /// The allocator asks for a tier of memory that the machine does not have.
    #[serde(skip)]
    pub lacks_tier: bool,
    /// The program's, with those that sampling left out. Absent if the trace has none.
    pub accesses: Option<u64>,
    /// Page-table entries that the walks read.
    pub walk_references: Option<u64>,
    /// Misses on a line that another core's write had taken away.
    pub coherence_misses: Option<u64>,
    /// Those of them that wanted none of the bytes that others had written.
    pub false_sharing_misses: Option<u64>,
    /// For each tier of memory.
    pub memory_traffic: Vec<Traffic>,
    /// What all misses and walks add to the cost of first-level hits, less what the cores hide.
    pub stall_cycles: Option<u64>,
    /// Where there is demand paging: as many as real code took, or one for each page of the peak footprint.
    pub page_faults: u64,
    /// The allocator's, if it reports its own accesses.
    pub system_calls: Option<u64>,
    /// For the whole run, allocator included. Absent after a failure, and for real code that was not timed.
    pub estimated_cycles: Option<u64>,
    /// What another run could give for those.
    #[serde(skip)]
    pub cycles_spread: Option<Spread>,
    /// For a real allocator that was timed, on a machine with `overlap`.
    pub run_time: Option<RunTime>,
    /// Present if the trace is sampled.
    pub sampling_error: Option<SamplingError>,
    /// The sites whose objects have the most L1 misses, if accesses were recorded.
    pub sites: Vec<SiteMisses>,
}

/// Between the last-level cache and one tier of memory.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Traffic {
    /// The tier's name.
    pub tier: String,
    /// Lines and page-table entries fetched.
    pub read_bytes: Option<u64>,
    /// Dirty lines written back.
    pub written_bytes: Option<u64>,
    /// The program's reads and writes of objects there, cached or not, if the allocator chose the tier.
    pub heap_accesses: Option<u64>,
}

/// Half the width of each sampled figure's interval.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct SamplingError {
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
}

/// The program's misses in the objects from one allocation site.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SiteMisses {
    /// As in [`heapsmith_sites::Site`]. Absent for all that lies outside the heap.
    pub stack: Option<Vec<Place>>,
    /// In the first-level data cache.
    pub l1d_misses: u64,
    /// In the last-level cache, unless the trace is sampled.
    pub llc_misses: Option<u64>,
    /// In the first-level data TLB, likewise.
    pub dtlb_misses: Option<u64>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_finer_than_the_clock_is_left_out() {
        let mut calls = latency_histogram();
        for (ns, count) in [(0, 60_000), (10, 39_500), (30, 499), (900, 1)] {
            calls.record_n(ns, count).unwrap();
        }
        let measured = Latency::new(4.0, &calls, 1.0, Some(20.0));
        let Latency { p50, p99, p99_9, max, .. } = measured;
        assert_eq!([p50, p99, p99_9, max], [None, None, Some(30.0), Some(900.0)]);
        assert!(!measured.tail.is_empty() && measured.tail.iter().all(|&(_, ns)| ns >= 20.0));
        assert_eq!(Latency::new(4.0, &calls, 1.0, None).p99, Some(10.0));
    }
}
