//! The tables of what was simulated on each machine.

use heapsmith_simulator::{
    Comparison, MachineResult, Misses, RunTime, SamplingError, SiteMisses, Traffic,
};
use heapsmith_trace::Summary;

use crate::format::table::{Cell, Table};
use crate::format::units::count;
use crate::trace::usage::site_text;

const SHOWN_SITES: usize = 5;
/// In the table of sites, where each has a column.
const SHOWN_ALLOCATORS: usize = 8;

/// Each allocator's name, and its result on one machine.
type Results<'a> = [(&'a str, &'a MachineResult)];

/// Where the program's accesses come from, in a word.
pub(crate) fn object_accesses(summary: &Summary) -> &'static str {
    match (summary.accesses, summary.skipped_accesses) {
        (0, _) => "none",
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
            tables.extend(run_times(summary, &results));
            tables.extend(
                (index == 0).then(|| sites(&results[..results.len().min(SHOWN_ALLOCATORS)])),
            );
        }
    }
    tables
}

/// Its heading, and each allocator's cell if it has that figure.
type Column = (String, Vec<Option<Cell>>);

fn column(
    results: &Results,
    heading: impl Into<String>,
    cell: impl Fn(&MachineResult) -> Option<Cell>,
) -> Column {
    (heading.into(), results.iter().map(|(_, result)| cell(result)).collect())
}

fn counts(results: &Results, heading: &str, figure: fn(&MachineResult) -> Option<u64>) -> Column {
    column(results, heading, |result| figure(result).map(Cell::count))
}

/// The header and the rows, without any column or row that has no figure.
fn filled(results: &Results, mut columns: Vec<Column>) -> (Vec<String>, Vec<Vec<Cell>>) {
    columns.retain(|(_, cells)| cells.iter().any(Option::is_some));
    let row = |(index, (name, _)): (usize, &(&str, _))| {
        let cells = || columns.iter().map(|(_, cells)| cells[index].clone());
        let row = [Cell::from(*name)].into_iter().chain(cells().map(Cell::or_absent));
        cells().any(|cell| cell.is_some()).then(|| row.collect())
    };
    let header = ["allocator".to_owned()].into_iter().chain(columns.iter().map(|it| it.0.clone()));
    (header.collect(), results.iter().enumerate().filter_map(row).collect())
}

fn misses(summary: &Summary, results: &Results) -> Table {
    let level = |heading, figure: fn(&Misses) -> Option<u64>, error: fn(SamplingError) -> u64| {
        column(results, heading, |it| {
            Some(with_error(figure(&it.misses)?, it.sampling_error.map(error)))
        })
    };
    let columns = vec![
        level("L1d", |it| it.l1d_misses, |it| it.l1d_misses),
        level("L2", |it| it.l2_misses, |it| it.l2_misses),
        level("LLC", |it| it.llc_misses, |it| it.llc_misses),
        level("dTLB", |it| it.dtlb_misses, |it| it.dtlb_misses),
        level("page walks", |it| it.page_walks, |it| it.page_walks),
        counts(results, "own L1d", |it| it.misses.allocator_l1d_misses),
        counts(results, "own dTLB", |it| it.misses.allocator_dtlb_misses),
    ];
    let (header, rows) = filled(results, columns);
    let (machine, accesses) = (&results[0].1.machine, object_accesses(summary));
    let title = match summary.accesses {
        0 => format!(
            "The allocators' own misses on {machine} (simulated, with none of the program's accesses between)"
        ),
        _ => format!(
            "Cache and TLB misses on {machine} (simulated, from {accesses} object accesses)"
        ),
    };
    let note = if results[0].1.sampling_error.is_none() {
        "\"Own\" misses are those that the allocator adds; a real one reports them with --trace-allocators."
    } else {
        "± is the error from sampling. \"Own\" misses are those that the allocator adds."
    };
    Table { name: "misses", title, header, rows, note }
}

fn with_error(figure: u64, error: Option<u64>) -> Cell {
    let Some(error) = error.filter(|_| figure > 0) else { return Cell::count(figure) };
    let text = format!("{} ±{:.0}%", count(figure), (100.0 * error as f64 / figure as f64).ceil());
    Cell::from(text).with("", figure as f64).with(": sampling error", error as f64)
}

fn costs(summary: &Summary, results: &Results) -> Table {
    let first = results[0].1;
    let least = results.iter().filter_map(|(_, result)| result.estimated_cycles).min().unwrap_or(1);
    let ratio =
        |it: &MachineResult| Some(Cell::number(it.estimated_cycles? as f64 / least as f64, 3));
    let mut columns = vec![
        counts(results, "cycles", |it| it.estimated_cycles),
        column(results, "x least", ratio),
        counts(results, "walk references", |it| it.walk_references),
        counts(results, "page faults", |it| Some(it.page_faults)),
    ];
    if summary.threads > 1 {
        columns.push(counts(results, "false sharing", |it| it.false_sharing_misses));
    }
    let mut add = |tier: usize, what: &str, cell: fn(&Traffic) -> Option<Cell>| {
        let heading = format!("{} {what}", first.memory_traffic[tier].tier);
        columns.push(column(results, heading, |result| cell(&result.memory_traffic[tier])));
    };
    for tier in 0..first.memory_traffic.len() {
        add(tier, "read", |it| it.read_bytes.map(Cell::bytes));
        add(tier, "written", |it| it.written_bytes.map(Cell::bytes));
    }
    for tier in 0..first.memory_traffic.len() {
        add(tier, "accesses", |it| it.heap_accesses.map(Cell::count));
    }
    let (header, rows) = filled(results, columns);
    let note = if results.iter().any(|(_, result)| result.estimated_cycles.is_some()) {
        "Cycles are no run time. On a machine without `overlap`, such as `generic`, even their order can mislead."
    } else {
        "Cycles need the time of the allocator's calls."
    };
    let title = format!("Estimated cost on {} (simulated)", first.machine);
    Table { name: "cost", title, header, rows, note }
}

fn run_times(summary: &Summary, results: &Results) -> Option<Table> {
    let timed = results.iter().filter_map(|(name, on)| Some((*name, on.run_time.as_ref()?)));
    let baseline = &timed.clone().next()?.1.baseline;
    let percent = |ratio: f64| {
        let change = 100.0 * (ratio - 1.0);
        Cell::from(format!("{:+.0} %", change.round() + 0.0)).with(" (%)", change)
    };
    let row = |(name, time): (&str, &RunTime)| {
        let verdict = match (time.differs(), time.ratio < 1.0) {
            (false, _) => "cannot be told apart",
            (true, true) => "faster",
            (true, false) => "slower",
        };
        vec![
            name.into(),
            percent(time.ratio),
            percent(time.low),
            percent(time.high),
            verdict.into(),
        ]
    };
    let rows: Vec<Vec<Cell>> = timed.filter(|(_, time)| time.low < time.high).map(row).collect();
    let note = if summary.threads > 1 {
        "The baseline is the program's own allocator, or else the first that --allocators names. With threads this is their total CPU time, and the interval is untested."
    } else {
        "The baseline is the program's own allocator, or else the first that --allocators names. The interval was tested on `host` only; `heapsmith bench` measures the real change."
    };
    (!rows.is_empty()).then(|| Table {
        name: "run-time",
        title: format!(
            "Change in the program's run time from {baseline}, on {} (estimated)",
            results[0].1.machine
        ),
        header: ["allocator", "change", "from", "to", "verdict"].map(String::from).into(),
        rows,
        note,
    })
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
