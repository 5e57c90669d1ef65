//! The sentences under a comparison's tables.

use heapsmith_simulator::{AllocatorResult, Basis, Comparison};
use heapsmith_trace::Trace;

use crate::format::units::{bytes, count};
use crate::window_remark;

/// So many are seldom all alive at once.
const MANY_THREADS: u32 = 64;
const NOTABLE_BYTES: u64 = 1 << 20;

/// Who gave up, and what limits the figures.
pub(crate) fn remarks(trace: &Trace, comparison: &Comparison) -> Vec<String> {
    let summary = trace.summary();
    let failures = comparison.results.iter().filter_map(|result| {
        let (name, held, failure) =
            (&result.allocator, bytes(result.peak_footprint_bytes), result.failure.as_ref()?);
        let enough = result
            .smallest_heap_bytes
            .map(|heap| format!(" It completes in one heap of {}KiB.", heap >> 10));
        let enough = enough.filter(|_| result.component_peak_bytes.len() == 1).unwrap_or_default();
        Some(format!(
            "{name} gave up at call {}, having held {held}: {}.{enough}",
            count(failure.call),
            failure.reason
        ))
    });
    let complete = || comparison.results.iter().filter(|result| result.failure.is_none());
    let names = |has: &dyn Fn(&AllocatorResult) -> bool| {
        let names: Vec<&str> = complete()
            .filter(|result| has(result))
            .map(|result| result.allocator.as_str())
            .collect();
        (!names.is_empty()).then(|| names.join(", "))
    };
    let components =
        complete().filter(|result| result.component_peak_bytes.len() > 1).map(|result| {
            let peaks: Vec<String> =
                result.component_peak_bytes.iter().copied().map(bytes).collect();
            format!("The parts of {} peaked at {}.", result.allocator, peaks.join(" + "))
        });
    let mappings =
        names(&|result| result.serves_mappings && summary.peak_mapped_bytes > 0).map(|names| {
            format!(
                "The program's own mappings, {} at their peak, are in the memory of {names}.",
                bytes(summary.peak_mapped_bytes)
            )
        });
    let walks = names(&|result| result.machines.iter().any(|on| on.unsimulated_steps > 0)).map(|names| {
        format!("The linear searches of {names} were counted in full, but only a sample went through the caches.")
    });
    let never_frees = names(&|result| !result.frees)
        .filter(|_| complete().any(|result| result.frees && result.basis == Basis::Simulated));
    let never_frees = never_frees
        .map(|names| format!("Not recommended, since memory is never used again: {names}."));
    let tiers = names(&|result| result.machines.iter().any(|on| on.lacks_tier))
        .map(|names| format!("On a machine with one tier of memory, NVM is no slower than DRAM; try --machine tiered for {names}."));
    let reserved = (comparison.largest_reservation_bytes >= NOTABLE_BYTES).then(|| {
        format!(
            "The program reserved {} or more with no access rights. No figure includes what it later used of that.",
            bytes(comparison.largest_reservation_bytes)
        )
    });
    let has_models = complete().any(|result| result.basis == Basis::Simulated);
    let exits = (summary.threads > MANY_THREADS && has_models).then(|| {
        "A model with a heap for each thread keeps it after the thread has ended.".to_owned()
    });
    let has_real = complete().any(|result| result.basis == Basis::Measured);
    let threads = (summary.threads > 1 && has_real && !summary.shows_thread_ends()).then(|| {
        format!(
            "The trace does not show when its {} threads ended, so real allocators ran them on at most {MANY_THREADS}, \
             which never end. A new recording shows it.",
            summary.threads
        )
    });
    let is_simulated = complete().any(|result| !result.machines.is_empty());
    let accesses = (summary.accesses == 0 && is_simulated).then(|| {
        "The trace has no accesses, so the program's misses are unknown. For those, use `heapsmith record --accesses all` or `--accesses sampled`.".to_owned()
    });
    let truncated = summary
        .truncated
        .then(|| "The trace is truncated: the program ran on past its end.".to_owned());
    let window = window_remark(trace).map(|remark| {
        remark + " So no footprint is given, and the times are those of a heap that starts empty."
    });
    (window.into_iter().chain(failures))
        .chain(components.filter(|_| !comparison.is_of_window))
        .chain(
            [accesses, mappings, reserved, walks, tiers, never_frees, threads, exits, truncated]
                .into_iter()
                .flatten(),
        )
        .collect()
}
