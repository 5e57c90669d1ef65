//! The tables of what was simulated on each machine.

use heapsmith_simulator::{Comparison, MachineResult, SiteMisses};
use heapsmith_trace::Summary;

use crate::table::{Cell, Table};
use crate::units::count;
use crate::usage::site_text;

const SHOWN_SITES: usize = 5;
/// In the table of sites, where each has a column.
const SHOWN_ALLOCATORS: usize = 8;

/// Each allocator's name, and its result on one machine.
type Results<'a> = [(&'a str, &'a MachineResult)];

/// Where the program's accesses come from, in a word.
pub(crate) fn object_accesses(summary: &Summary) -> &'static str {
    match (summary.accesses, summary.skipped_accesses) {
        (0, _) => "estimated",
        (_, 0) => "recorded",
        _ => "sampled",
    }
}

pub(crate) fn miss_tables(summary: &Summary, comparison: &Comparison) -> Vec<Table> {
    let complete = || comparison.results.iter().filter(|result| result.failure.is_none());
    let mut tables = Vec::new();
    for index in 0..complete().next().map_or(0, |result| result.machines.len()) {
        let results: Vec<_> =
            complete().map(|result| (result.allocator.as_str(), &result.machines[index])).collect();
        tables.push(misses(summary, &results));
        if summary.accesses > 0 {
            tables.push(costs(summary, &results));
            tables.extend(
                (index == 0).then(|| sites(&results[..results.len().min(SHOWN_ALLOCATORS)])),
            );
        }
    }
    tables
}

fn rows(results: &Results, cells: impl Fn(&MachineResult) -> Vec<Cell>) -> Vec<Vec<Cell>> {
    results.iter().map(|(name, result)| [vec![(*name).into()], cells(result)].concat()).collect()
}

fn misses(summary: &Summary, results: &Results) -> Table {
    let cells = |result: &MachineResult| {
        let (misses, error) = (result.misses, result.sampling_error);
        let program = [
            (misses.l1d_misses, error.map(|error| error.l1d_misses)),
            (misses.l2_misses, error.map(|error| error.l2_misses)),
            (misses.llc_misses, error.map(|error| error.llc_misses)),
            (misses.dtlb_misses, error.map(|error| error.dtlb_misses)),
            (misses.page_walks, error.map(|error| error.page_walks)),
        ];
        let own = [misses.allocator_l1d_misses, misses.allocator_dtlb_misses];
        let own = own.map(|own| Cell::or_absent(own.map(Cell::count)));
        program.map(|(figure, error)| with_error(figure, error)).into_iter().chain(own).collect()
    };
    let header = ["allocator", "L1d", "L2", "LLC", "dTLB", "page walks", "own L1d", "own dTLB"];
    let (machine, accesses) = (&results[0].1.machine, object_accesses(summary));
    Table {
        name: "misses",
        title: format!(
            "Cache and TLB misses on {machine} (simulated, from {accesses} object accesses)"
        ),
        header: header.map(String::from).into(),
        rows: rows(results, cells),
        note: if results[0].1.sampling_error.is_none() {
            "\"Own\" misses are those that the allocator adds; a real one reports them with --trace-allocators."
        } else {
            "± is the 95 % sampling error. Where L2, LLC and walks seldom miss, sampling can also overstate them severalfold."
        },
    }
}

fn with_error(figure: u64, error: Option<u64>) -> Cell {
    let Some(error) = error.filter(|_| figure > 0) else { return Cell::count(figure) };
    let text = format!("{} ±{:.0}%", count(figure), (100.0 * error as f64 / figure as f64).ceil());
    Cell::from(text).with("", figure as f64).with(": sampling error", error as f64)
}

fn costs(summary: &Summary, results: &Results) -> Table {
    let (first, is_threaded) = (results[0].1, summary.threads > 1);
    let least = results.iter().filter_map(|(_, result)| result.estimated_cycles).min().unwrap_or(1);
    let has_tiers = (results.iter())
        .any(|(_, result)| result.memory_traffic.iter().any(|tier| tier.heap_accesses.is_some()));
    let cells = |result: &MachineResult| {
        let ratio = result.estimated_cycles.map(|it| Cell::number(it as f64 / least as f64, 3));
        let cycles = [result.estimated_cycles.map(Cell::count), ratio].map(Cell::or_absent);
        let counts = [result.walk_references, result.page_faults];
        let counts = counts.into_iter().chain(is_threaded.then_some(result.false_sharing_misses));
        let traffic =
            result.memory_traffic.iter().flat_map(|tier| [tier.read_bytes, tier.written_bytes]);
        let by_tier = result.memory_traffic.iter().filter(|_| has_tiers);
        let by_tier = by_tier.map(|tier| Cell::or_absent(tier.heap_accesses.map(Cell::count)));
        cycles
            .into_iter()
            .chain(counts.map(Cell::count))
            .chain(traffic.map(Cell::bytes))
            .chain(by_tier)
            .collect()
    };
    let header = ["allocator", "cycles", "x least", "walk references", "page faults"];
    let header = header.into_iter().chain(is_threaded.then_some("false sharing")).map(String::from);
    let tiers = first
        .memory_traffic
        .iter()
        .flat_map(|it| ["read", "written"].map(|way| format!("{} {way}", it.tier)));
    let by_tier =
        first.memory_traffic.iter().filter(|_| has_tiers).map(|it| format!("{} accesses", it.tier));
    Table {
        name: "cost",
        title: format!("Estimated cost on {} (simulated)", first.machine),
        header: header.chain(tiers).chain(by_tier).collect(),
        rows: rows(results, cells),
        note: "Cycles rank allocators, and are no run time: they leave out other instructions, prefetching and overlap.",
    }
}

fn sites(results: &Results) -> Table {
    let name =
        |site: &SiteMisses| site.stack.as_deref().map_or("(outside the heap)".into(), site_text);
    let row = |site: &SiteMisses| {
        let under = results.iter().map(|(_, result)| {
            let same = result.sites.iter().find(|other| name(other) == name(site));
            Cell::or_absent(same.map(|same| Cell::count(same.l1d_misses)))
        });
        [Cell::from(name(site))].into_iter().chain(under).collect()
    };
    let first = results[0].1;
    Table {
        name: "misses-by-site",
        title: format!("L1d misses by allocation site on {} (simulated)", first.machine),
        header: ["site"]
            .into_iter()
            .chain(results.iter().map(|(name, _)| *name))
            .map(String::from)
            .collect(),
        rows: first.sites.iter().take(SHOWN_SITES).map(row).collect(),
        note: "These are the first allocator's top sites; --json has each one's.",
    }
}
