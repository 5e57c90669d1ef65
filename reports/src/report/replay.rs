//! The sections on a trace and its replays.

use anyhow::Result;
use heapsmith_sites::Usage;
use heapsmith_trace::When;

use super::figures::{self, Replayed};
use super::{Block, Chart, explanation, heading};
use crate::comparison::miss_tables::object_accesses;
use crate::comparison::recommendation::recommendation_lines;
use crate::comparison::remarks::remarks;
use crate::comparison::tables::{headline, tables};
use crate::comparison::whole;
use crate::profiles::weighed_stacks;
use crate::trace::usage::sites_table;
use crate::{Compared, Weight, command_line};

const SITES_BY_EACH_MEASURE: usize = 8;

pub(super) fn recommendation(compared @ (trace, comparison): &Compared) -> Vec<Block> {
    let mut blocks = vec![heading(&format!("Verdict on {}", trace.path().display()))];
    let whole = whole::whole_program(compared).map(|(_, lines)| (whole::HEADING, lines));
    for (title, lines) in whole.into_iter().chain(recommendation_lines(trace.summary(), comparison))
    {
        let items = lines.iter().map(|(goal, choice)| format!("For {goal}: {choice}"));
        blocks.extend([Block::Subheading(title.into()), Block::List(items.collect())]);
    }
    blocks
}

pub(super) fn sections(compared @ (trace, comparison): &Compared) -> Result<Vec<Block>> {
    let (summary, usage) = (trace.summary(), Usage::of(trace, &[])?);
    let (replayed, tables) = (Replayed::new(comparison), tables(summary, comparison));
    let named = |names: &[&str]| -> Vec<Block> {
        tables
            .iter()
            .filter(|table| names.contains(&table.name))
            .cloned()
            .map(Block::Table)
            .collect()
    };
    let sites = Some(sites_table(&usage, SITES_BY_EACH_MEASURE)).filter(|it| !it.rows.is_empty());
    let sites = sites.map_or(
        Block::Text("The trace has no call stacks, so it does not show who allocated.".into()),
        Block::Table,
    );
    let at_peak = weighed_stacks(trace, When::Peak, Weight::LiveBytes)?;
    let flames = explanation::flame_graph("stacks", "Live bytes at their peak", &usage, &at_peak)?;
    let on_memory = [
        ("Speed against memory", vec![replayed.speed_against_memory()?], Vec::new()),
        ("Memory", vec![replayed.footprint()?, replayed.fragmentation()?], named(&["memory"])),
        ("Heaps at the peak", vec![replayed.heap_maps()?], Vec::new()),
    ];
    let others = [
        ("Latency", vec![replayed.latency()?], named(&["latency", "start-up"])),
        (
            "Caches and TLBs",
            vec![replayed.misses()?],
            named(&["misses", "cost", "run-time", "misses-by-site"]),
        ),
        (
            "What the program asks for",
            vec![figures::sizes_and_lifetimes(&usage)?, flames],
            vec![sites],
        ),
    ];

    let command = command_line(&trace.origin().command);
    let mut blocks =
        vec![heading("The trace"), Block::Code(command), Block::Text(headline(summary) + ".")];
    blocks.extend(remarks(trace, comparison).into_iter().map(Block::Text));
    blocks.extend(whole::whole_program(compared).map(|(table, _)| Block::Table(table)));
    blocks.extend(on_memory.into_iter().filter(|_| !comparison.is_of_window).flat_map(section));
    if let Some(found) = &comparison.explanation {
        blocks.extend(explanation::section(trace, found)?);
    }
    blocks.extend(others.into_iter().flat_map(section));
    Ok(blocks)
}

/// Nothing if it has neither charts nor tables.
fn section(
    (title, charts, rest): (&str, Vec<Option<Chart>>, Vec<Block>),
) -> impl Iterator<Item = Block> + use<> {
    let body: Vec<Block> = charts.into_iter().flatten().map(Block::Chart).chain(rest).collect();
    (!body.is_empty()).then(|| heading(title)).into_iter().chain(body)
}

/// Which figures are measured and which simulated.
pub(super) fn facts(compared: &[Compared]) -> impl Iterator<Item = String> {
    let mut sources: Vec<&str> = compared
        .iter()
        .map(|(trace, _)| trace.summary())
        .filter(|it| it.accesses > 0)
        .map(object_accesses)
        .collect();
    sources.sort_unstable();
    sources.dedup();
    let misses = match &sources[..] {
        [] => "Simulated: the allocators' own cache and TLB misses. The program's accesses were not recorded.".into(),
        _ => format!("Simulated: all cache and TLB misses, from {} accesses to objects.", sources.join(" or ")),
    };
    [
        "Measured: the latency and memory of real allocators, which replay each thread's calls on a thread of its own, without the program's own work.".into(),
        "Simulated: every figure of a model. Its times rank it among models, and not against real code.".into(),
        misses,
    ]
    .into_iter()
}
