//! What `compare` found, for the terminal.

pub(crate) mod miss_tables;
pub(crate) mod recommendation;
pub(crate) mod remarks;
pub(crate) mod tables;
pub(crate) mod whole;

use std::fmt::Write;

use heapsmith_simulator::{AllocatorResult, Basis, Comparison};

use self::recommendation::recommendation_lines;
use self::remarks::remarks;
use self::tables::{headline, tables};
use crate::Compared;
use crate::format::table::{Cell, Table, aligned};
use crate::format::text::printable;

fn advice(heading: &str, lines: &[(&str, String)]) -> String {
    let lines = lines.iter().map(|(goal, choice)| format!("  {goal:<18}{}\n", printable(choice)));
    format!("\n{heading}\n{}", lines.collect::<String>())
}

/// The output of `compare`.
pub fn comparison_text(compared: &[Compared]) -> String {
    let sections = compared.iter().map(|one @ (trace, comparison)| {
        let summary = trace.summary();
        let mut text =
            format!("{}: {}\n", printable(&trace.path().to_string_lossy()), headline(summary));
        text.extend(tables(summary, comparison).iter().map(Table::for_terminal));
        for remark in remarks(trace, comparison) {
            let _ = write!(text, "\n{}\n", printable(&remark));
        }
        text.extend(
            recommendation_lines(summary, comparison)
                .iter()
                .map(|(heading, lines)| advice(heading, lines)),
        );
        if let Some((table, lines)) = whole::whole_program(one) {
            text += &(table.for_terminal() + &advice(whole::HEADING, &lines));
        }
        text
    });
    sections.collect::<Vec<_>>().join("\n")
}

/// One short table: time and memory from `timed`, and misses from `simulated`, which has the same
/// allocators on a trace with accesses.
pub fn overview_text(timed: &Comparison, simulated: &Comparison) -> String {
    let row = |(timed, simulated): (&AllocatorResult, &AllocatorResult)| {
        let is_complete = timed.failure.is_none();
        let misses = simulated.machines.first().filter(|_| simulated.failure.is_none());
        let figures = [
            timed.latency_ns.as_ref().map(|latency| Cell::number(latency.mean, 1)),
            is_complete.then(|| Cell::bytes(timed.peak_footprint_bytes)),
            misses.and_then(|on| on.misses.l1d_misses).map(Cell::count),
        ];
        let basis = match timed.basis {
            _ if !is_complete => "failed",
            Basis::Measured => "measured",
            Basis::Simulated => "simulated",
        };
        let names = [timed.allocator.as_str(), basis].map(Cell::from);
        names.into_iter().chain(figures.map(Cell::or_absent)).collect()
    };
    let rows: Vec<Vec<Cell>> = timed.results.iter().zip(&simulated.results).map(row).collect();
    let header = ["allocator", "basis", "ns per call", "peak memory", "L1d misses (simulated)"];
    aligned(&header, &rows, 0) + "\n"
}
