//! A comparison over all of a program's processes.

use heapsmith_simulator::{AllocatorResult, Comparison};
use heapsmith_trace::{Summary, Trace};

use crate::Compared;
use crate::comparison::recommendation::recommendation_line;
use crate::format::table::{Cell, Table};
use crate::format::units::count;

pub(crate) const HEADING: &str = "Recommended for all its processes (measured)";

/// The traces that were replayed for it, the leading one first.
pub(crate) fn replayed(
    (trace, comparison): &Compared,
) -> impl Iterator<Item = (&Trace, &Comparison)> {
    let workers = comparison.workers.iter().map(|(trace, found)| (&**trace, found));
    [(trace, comparison)].into_iter().chain(workers)
}

/// Its table, and a label and a sentence for each recommendation. `None` for a single process.
pub(crate) fn whole_program(compared: &Compared) -> Option<(Table, Vec<(&'static str, String)>)> {
    let whole = compared.1.whole_program(&compared.0).filter(|it| !it.is_of_window)?;
    let row = |result: &AllocatorResult| {
        let time = result.latency_ns.as_ref().map(|latency| Cell::number(latency.mean, 1));
        let memory = [result.peak_footprint_bytes, result.mean_footprint_bytes].map(Cell::bytes);
        [[result.allocator.as_str().into(), Cell::or_absent(time)], memory].concat()
    };
    let processes: usize = replayed(compared).map(|(trace, _)| trace.share().processes).sum();
    let table = Table {
        name: "all-processes",
        title: format!(
            "All its {} processes, with {} calls, from replays of {}",
            count(processes as u64),
            count(compared.0.share().program_calls),
            replayed(compared).count()
        ),
        header: ["allocator", "ns per call", "peak of the largest", "mean of all together"]
            .map(String::from)
            .into(),
        rows: whole.results.iter().filter(|result| result.failure.is_none()).map(row).collect(),
        note: "Each replayed worker stands for those that are about as busy. \
               What a forked child inherits counts once, for its parent.",
    };
    let found = whole.recommendations_for_whole();
    let lines = found.iter().map(|it| recommendation_line(it, &Summary::default(), &whole));
    Some((table, lines.collect()))
}
