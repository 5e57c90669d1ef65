//! A comparison as tables of text, shared by the terminal and the page.

use heapsmith_simulator::{AllocatorResult, Basis, Comparison, Latency};
use heapsmith_trace::Summary;

use crate::comparison::miss_tables::miss_tables;
use crate::format::table::{ABSENT, Cell, Table};
use crate::format::units::{bytes, count, duration, nanoseconds, whole_bytes};

/// Leaves out a table that has no figures.
pub(crate) fn tables(summary: &Summary, comparison: &Comparison) -> Vec<Table> {
    let rows = |cells: &dyn Fn(&AllocatorResult) -> Option<Vec<Cell>>| -> Vec<Vec<Cell>> {
        let complete = comparison.results.iter().filter(|result| result.failure.is_none());
        complete
            .filter_map(|result| {
                Some([vec![result.allocator.as_str().into()], cells(result)?].concat())
            })
            .collect()
    };
    let start_ups = comparison
        .results
        .iter()
        .map(|result| &result.start_up_by_heap)
        .max_by_key(|all| all.len());
    let heaps: Vec<u64> =
        start_ups.into_iter().flatten().map(|start_up| start_up.heap_bytes).collect();
    let columns = heaps
        .len()
        .max(comparison.results.iter().any(|result| result.start_up_ns.is_some()).into());
    let tables = [
        Table {
            name: "memory",
            title: "Memory".into(),
            header: [
                "allocator",
                "basis",
                "peak footprint",
                "x live",
                "mean footprint",
                "final footprint",
                "lower bound",
                "smallest heap",
                "internal frag",
                "external frag",
                "free",
            ]
            .map(String::from)
            .into(),
            rows: rows(&|result| (!comparison.is_of_window).then(|| memory_cells(result))),
            note: "The mean is over time, or over calls if the trace has no clock. The lower bound is the peak of aligned live bytes. Fragmentation and free memory are taken when live bytes peak.",
        },
        Table {
            name: "latency",
            title: "Latency per call, ns".into(),
            header: ["allocator", "basis", "mean", "range of means", "p50", "p99", "p99.9", "max"]
                .map(String::from)
                .into(),
            rows: rows(&|result| Some(latency_cells(result.basis, result.latency_ns.as_ref()?))),
            note: "A measured percentile that is finer than the clock is left out. \
                   Simulated times rank models, not real code.",
        },
        Table {
            name: "start-up",
            title: "Start-up, by heap size, and code".into(),
            header: (["allocator", "basis"].map(String::from).into_iter())
                .chain(heaps.iter().map(|&heap| whole_bytes(heap)))
                .chain((columns > heaps.len()).then(|| "start-up".into()))
                .chain(["code".into()])
                .collect(),
            rows: rows(&|result| start_up_cells(result, columns)),
            note: "Start-up runs to the end of a first small call. A real allocator has no fixed heap, and so one figure.",
        },
    ];
    tables
        .into_iter()
        .chain(miss_tables(summary, comparison))
        .filter(|table| !table.rows.is_empty())
        .collect()
}

pub(crate) fn basis_cell(basis: Basis) -> Cell {
    if basis == Basis::Measured { "measured" } else { "simulated" }.into()
}

fn memory_cells(result: &AllocatorResult) -> Vec<Cell> {
    let footprint = result.peak_footprint_bytes;
    let times_live = (result.peak_requested_bytes > 0)
        .then(|| Cell::number(footprint as f64 / result.peak_requested_bytes as f64, 3));
    let at_peak = result.fragmentation;
    let cells = [
        Some(basis_cell(result.basis)),
        Some(Cell::bytes(footprint)),
        times_live,
        Some(Cell::bytes(result.mean_footprint_bytes)),
        Some(Cell::bytes(result.final_footprint_bytes)),
        Some(Cell::bytes(result.lower_bound_bytes)),
        result.smallest_heap_bytes.map(Cell::bytes),
        at_peak.map(|found| Cell::percent(found.internal_fragmentation)),
        at_peak.map(|found| Cell::percent(found.external_fragmentation)),
        at_peak.map(|found| Cell::bytes(found.free_bytes)),
    ];
    cells.map(Cell::or_absent).into()
}

fn start_up_cells(result: &AllocatorResult, columns: usize) -> Option<Vec<Cell>> {
    let time = |ns: f64| Cell::from(duration(ns)).with(" (ns)", ns);
    let times = match &result.start_up_by_heap[..] {
        [] => vec![Cell::or_absent(result.start_up_ns.map(time)); columns],
        by_heap => {
            by_heap.iter().map(|start_up| start_up.ns.map_or("too small".into(), time)).collect()
        }
    };
    let code = Cell::or_absent(result.code_bytes.map(Cell::bytes));
    let cells = [vec![basis_cell(result.basis)], times, vec![code]].concat();
    cells[1..].iter().any(|cell| cell.text != ABSENT).then_some(cells)
}

fn latency_cells(basis: Basis, latency: &Latency) -> Vec<Cell> {
    let means = || latency.round_means.iter().copied();
    let range = means().reduce(f64::min).zip(means().reduce(f64::max)).map(|(least, most)| {
        Cell::from(format!("{least:.1} to {most:.1}")).with(": least", least).with(": most", most)
    });
    let percentiles = [latency.p50, latency.p99, latency.p99_9, latency.max];
    [basis_cell(basis), Cell::number(latency.mean, 1), Cell::or_absent(range)]
        .into_iter()
        .chain(
            percentiles
                .map(|ns| Cell::or_absent(ns.map(|ns| Cell::from(nanoseconds(ns)).with("", ns)))),
        )
        .collect()
}

/// The trace in a sentence.
pub(crate) fn headline(summary: &Summary) -> String {
    format!("{} calls, {} live at the peak", count(summary.calls()), bytes(summary.peak_live_bytes))
}
