//! A comparison as tables of text, shared by the terminal and the page.

use heapsmith_simulator::{AllocatorResult, Basis, Comparison, Latency};
use heapsmith_trace::Summary;

use crate::miss_tables::miss_tables;
use crate::units::{bytes, count, duration, nanoseconds, percent, whole_bytes};

pub(crate) struct Table {
    pub title: String,
    pub header: Vec<String>,
    /// The first cell of each is its name.
    pub rows: Vec<Vec<String>>,
    pub note: &'static str,
}

pub(crate) const ABSENT: &str = "-";

/// Leaves out a table that has no figures.
pub(crate) fn tables(summary: &Summary, comparison: &Comparison) -> Vec<Table> {
    let rows = |cells: &dyn Fn(&AllocatorResult) -> Option<Vec<String>>| -> Vec<Vec<String>> {
        let complete = comparison.results.iter().filter(|result| result.failure.is_none());
        complete
            .filter_map(|result| Some([vec![result.allocator.clone()], cells(result)?].concat()))
            .collect()
    };
    let start_ups = comparison
        .results
        .iter()
        .map(|result| &result.start_up_by_heap)
        .max_by_key(|all| all.len());
    let heaps: Vec<u64> =
        start_ups.into_iter().flatten().map(|start_up| start_up.heap_bytes).collect();
    let tables = [
        Table {
            title: "Memory".into(),
            header: [
                "allocator",
                "basis",
                "peak footprint",
                "x live",
                "lower bound",
                "smallest heap",
                "internal frag",
                "external frag",
                "free",
            ]
            .map(String::from)
            .into(),
            rows: rows(&|result| Some(memory_cells(result, summary))),
            note: "The lower bound is the peak of aligned live bytes. Fragmentation and free memory are taken when live bytes peak.",
        },
        Table {
            title: "Latency per call, ns".into(),
            header: ["allocator", "basis", "mean", "range of means", "p50", "p99", "p99.9", "max"]
                .map(String::from)
                .into(),
            rows: rows(&|result| Some(latency_cells(result.basis, result.latency_ns.as_ref()?))),
            note: "Measured percentiles are only as fine as the clock, often 10 ns. \
                   Simulated times rank models, not real code.",
        },
        Table {
            title: "Start-up, by heap size, and code".into(),
            header: (["allocator", "basis"].map(String::from).into_iter())
                .chain(heaps.iter().map(|&heap| whole_bytes(heap)))
                .chain(heaps.is_empty().then(|| "start-up".into()))
                .chain(["code".into()])
                .collect(),
            rows: rows(&|result| start_up_cells(result, heaps.len().max(1))),
            note: "Start-up runs to the end of a first small call. A real allocator has no fixed heap, and so one figure.",
        },
    ];
    tables
        .into_iter()
        .chain(miss_tables(summary, comparison))
        .filter(|table| !table.rows.is_empty())
        .collect()
}

fn basis_cell(basis: Basis) -> String {
    if basis == Basis::Measured { "measured" } else { "simulated" }.into()
}

fn memory_cells(result: &AllocatorResult, summary: &Summary) -> Vec<String> {
    let footprint = result.peak_footprint_bytes;
    let times_live = (summary.peak_live_bytes > 0)
        .then(|| format!("{:.3}", footprint as f64 / summary.peak_live_bytes as f64));
    let at_peak = result.fragmentation;
    let cells = [
        Some(basis_cell(result.basis)),
        Some(bytes(footprint)),
        times_live,
        Some(bytes(result.lower_bound_bytes)),
        result.smallest_heap_bytes.map(bytes),
        at_peak.map(|found| percent(found.internal_fragmentation)),
        at_peak.map(|found| percent(found.external_fragmentation)),
        at_peak.map(|found| bytes(found.free_bytes)),
    ];
    cells.map(|cell| cell.unwrap_or(ABSENT.into())).into()
}

fn start_up_cells(result: &AllocatorResult, columns: usize) -> Option<Vec<String>> {
    let times = match &result.start_up_by_heap[..] {
        [] => vec![result.start_up_ns.map_or(ABSENT.into(), duration); columns],
        by_heap => by_heap
            .iter()
            .map(|start_up| start_up.ns.map_or("too small".into(), duration))
            .collect(),
    };
    let code = result.code_bytes.map_or(ABSENT.into(), bytes);
    let cells = [vec![basis_cell(result.basis)], times, vec![code]].concat();
    cells[1..].iter().any(|cell| cell != ABSENT).then_some(cells)
}

fn latency_cells(basis: Basis, latency: &Latency) -> Vec<String> {
    let means = || latency.round_means.iter().copied();
    let range = means().reduce(f64::min).zip(means().reduce(f64::max));
    let range = range.map_or(ABSENT.into(), |(least, most)| format!("{least:.1} to {most:.1}"));
    let percentiles = [latency.p50, latency.p99, latency.p99_9, latency.max].map(nanoseconds);
    [basis_cell(basis), format!("{:.1}", latency.mean), range]
        .into_iter()
        .chain(percentiles)
        .collect()
}

/// The trace in a sentence.
pub(crate) fn headline(summary: &Summary) -> String {
    format!("{} calls, {} live at the peak", count(summary.calls()), bytes(summary.peak_live_bytes))
}

/// Who gave up, and what limits the figures.
pub(crate) fn remarks(summary: &Summary, comparison: &Comparison) -> Vec<String> {
    let failures = comparison.results.iter().filter_map(|result| {
        let (name, held, failure) =
            (&result.allocator, bytes(result.peak_footprint_bytes), result.failure.as_ref()?);
        let enough = result
            .smallest_heap_bytes
            .map(|heap| format!(" It would complete with heap={}KiB.", heap >> 10));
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
    let has_real = complete().any(|result| result.basis == Basis::Measured);
    let threads = (summary.threads > 1 && has_real).then(|| {
        format!(
            "For real allocators, the calls of all {} threads were replayed on one, in their recorded order, \
             so per-thread heaps do not keep their objects apart.",
            summary.threads
        )
    });
    let truncated = summary
        .truncated
        .then(|| "The trace is truncated: the program ran on past its end.".to_owned());
    failures
        .chain(components)
        .chain([mappings, walks, never_frees, threads, truncated].into_iter().flatten())
        .collect()
}
