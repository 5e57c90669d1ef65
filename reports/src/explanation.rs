//! What `explain` found, as tables, sentences and JSON.

use heapsmith_simulator::{Basis, Dissection, Explanation, Parts, PinningSite, Remedy, RemedyKind};
use heapsmith_sites::Place;
use heapsmith_trace::{Trace, When};
use serde::Serialize;
use serde_json::json;

use crate::comparison::tables::basis_cell;
use crate::format::table::{Cell, Table};
use crate::format::text::{listed, printable};
use crate::format::units::{bytes, count, percent};
use crate::json::pretty;
use crate::trace::time_text;
use crate::trace::usage::{place_text, site_text};

pub(crate) const USUAL_SITES: usize = 10;
/// A site's blocks are called survivors of its others if at most this share of them is left.
const FEW_SURVIVE: f64 = 0.5;
/// Memory that only the replay touches is mentioned from one part in so many of all that is resident.
const UNWRITTEN_PARTS: u64 = 20;

type Part = fn(&Parts) -> u64;
pub(crate) const PARTS: [(&str, Part); 5] = [
    ("live", |it| it.live_bytes),
    ("rounding", |it| it.rounding_bytes),
    ("metadata", |it| it.metadata_bytes),
    ("kept", |it| it.kept_bytes),
    ("pinned", |it| it.pinned_bytes),
];

/// As in "the end of the trace, after 2.00 s and 1,000 calls".
pub(crate) fn moment_text(
    trace: &Trace,
    Explanation { when, instant, .. }: &Explanation,
) -> String {
    let name = match when {
        None => "the worst lasting waste, ",
        Some(When::Peak) => "the peak of live bytes, ",
        Some(When::End) => "the end of the trace, ",
        Some(When::Call(_) | When::Time(_)) => "the moment ",
    };
    let time = trace
        .summary()
        .duration_microseconds
        .map(|_| time_text(instant.nanoseconds / 1000) + " and ");
    let calls = if instant.calls == 1 { "call" } else { "calls" };
    format!("{name}after {}{} {calls}", time.unwrap_or_default(), count(instant.calls))
}

fn lacks_stacks(found: &Explanation) -> bool {
    found.dissections[0].sites.first().is_some_and(|site| site.stack.is_empty())
}

/// With the replay's own limits, and the allocators that failed.
pub(crate) fn remarks(trace: &Trace, found: &Explanation) -> Vec<String> {
    let summary = trace.summary();
    let failures = (found.failures.iter())
        .map(|(name, it)| format!("{name} gave up at call {}: {}.", count(it.call), it.reason));
    let resident_bytes = found.dissections[0].parts.resident_bytes;
    let is_unwritten = found.unwritten_bytes > resident_bytes / UNWRITTEN_PARTS;
    let others = [
        (
            !is_unwritten && found.huge_bytes > resident_bytes / 2,
            format!(
                "Blocks of 2 MiB or more take {}. Replay writes all their pages; the real process holds less if it does not.",
                bytes(found.huge_bytes)
            ),
        ),
        (
            summary.mostly_bypasses_malloc(),
            format!(
                "The program also mapped up to {} itself, which is in none of these figures.",
                bytes(summary.peak_mapped_bytes)
            ),
        ),
        (
            is_unwritten,
            format!(
                "The real process holds less: about {} of its large live blocks had not been written when the recorder looked, and replay writes all.",
                bytes(found.unwritten_bytes)
            ),
        ),
        (trace.origin().forked, "The heap that the process inherited is not in its trace.".into()),
        (summary.truncated, "The trace is truncated: the program ran on past its end.".into()),
        (
            lacks_stacks(found),
            "The trace has no call stacks for most of what pins pages, so neither a pool nor a group could be tried for it. Record with stacks to learn whether they help.".into(),
        ),
    ];
    failures
        .chain(others.into_iter().filter_map(|(applies, remark)| applies.then_some(remark)))
        .collect()
}

fn parts_table(found: &Explanation) -> Table {
    let row = |it: &Dissection| {
        let names = [
            it.allocator.as_str().into(),
            basis_cell(it.basis),
            Cell::bytes(it.parts.resident_bytes),
        ];
        let parts = PARTS.map(|(_, part)| Cell::bytes(part(&it.parts)));
        names
            .into_iter()
            .chain(parts)
            .chain([Cell::or_absent(it.purged_bytes.map(Cell::bytes))])
            .collect()
    };
    let header = ["allocator", "basis", "resident"].into_iter().chain(PARTS.map(|(name, _)| name));
    Table {
        name: "parts",
        title: "Resident memory in its parts, in replay".into(),
        header: header.chain(["after a purge"]).map(String::from).collect(),
        rows: found.dissections.iter().map(row).collect(),
        note: "Kept is free pages that the allocator holds on to. Pinned is free memory that it cannot return while the blocks beside it live.",
    }
}

fn sites_table(own: &Dissection, most: usize) -> Table {
    let row = |site: &PinningSite| {
        let sizes = Vec::from_iter(site.sizes.iter().take(3).map(|it| it.size.to_string()));
        vec![
            site_text(&site.stack).into(),
            Cell::bytes(site.pinned_bytes),
            Cell::percent(site.pinned_bytes as f64 / own.parts.pinned_bytes as f64),
            Cell::bytes(site.live_bytes),
            Cell::count(site.live_blocks),
            Cell::count(site.made_blocks),
            sizes.join(", ").into(),
        ]
    };
    let header =
        ["site < its caller", "pins", "share", "live", "live blocks", "made so far", "sizes"];
    Table {
        name: "pinning-sites",
        title: format!("What pins pages on {}", own.allocator),
        header: header.map(String::from).into(),
        rows: own.sites.iter().take(most).map(row).collect(),
        note: "The blocks on a page share its free bytes equally. The sizes are those that pin most, in bytes.",
    }
}

/// The site of a pool's first stack and its caller.
fn pool_text(stacks: &[Vec<Place>]) -> String {
    let more = if stacks.len() > 1 { " and others" } else { "" };
    stacks.first().map(|stack| site_text(stack) + more).unwrap_or_default()
}

fn change_text(remedy: &Remedy) -> String {
    let change = match remedy.kind {
        RemedyKind::Purge => return format!("a purge, by {}", remedy.purge.unwrap_or_default()),
        RemedyKind::Allocator => remedy.allocator.clone(),
        RemedyKind::Generated => "a generated allocator".into(),
        RemedyKind::Pool => format!("a pool for {}", pool_text(&remedy.stacks)),
        RemedyKind::Move => "moving the live blocks together".into(),
    };
    change + if remedy.purge.is_some() { ", and a purge" } else { "" }
}

fn remedies_table(found: &Explanation) -> Table {
    let resident_bytes = found.dissections[0].parts.resident_bytes;
    let row = |remedy: &Remedy| {
        let change = 100.0 * (remedy.resident_bytes as f64 / resident_bytes as f64 - 1.0);
        vec![
            change_text(remedy).into(),
            basis_cell(remedy.basis),
            Cell::bytes(remedy.resident_bytes),
            Cell::from(format!("{:+.0} %", change.round() + 0.0)).with(" (%)", change),
            if remedy.helps { "yes" } else { "no" }.into(),
        ]
    };
    Table {
        name: "remedies",
        title: "What would help".into(),
        header: ["remedy", "basis", "resident", "change", "helps"].map(String::from).into(),
        rows: found.remedies.iter().flat_map(|it| &it.tried).map(row).collect(),
        note: "Each was replayed to the same moment. One helps if it saves at least half of what the best does.",
    }
}

pub(crate) fn tables(found: &Explanation, most_sites: usize) -> Vec<Table> {
    let tables =
        [parts_table(found), sites_table(&found.dissections[0], most_sites), remedies_table(found)];
    tables.into_iter().filter(|table| !table.rows.is_empty()).collect()
}

/// Who pins the pages, if anybody does.
fn culprit_text(own: &Dissection) -> Option<String> {
    let first = own.sites.first()?;
    let share = percent(first.pinned_bytes as f64 / own.parts.pinned_bytes as f64);
    let surviving = first.live_blocks as f64 / first.made_blocks as f64;
    let whose = first.stack.first().map_or("calls with no stack".into(), place_text);
    let scattered = match surviving {
        ..=FEW_SURVIVE => format!(", of whose blocks {} are left", percent(surviving)),
        _ => String::new(),
    };
    Some(format!(
        "Survivors pin {} of free memory. {share} of that is pinned by those from {whose}{scattered}.",
        bytes(own.parts.pinned_bytes)
    ))
}

/// What the memory is, and what to do, in a few sentences.
pub(crate) fn verdict(found: &Explanation) -> Vec<String> {
    let (own, parts) = (&found.dissections[0], found.dissections[0].parts);
    let (largest, _) =
        PARTS[1..].iter().max_by_key(|(_, part)| part(&parts)).expect("there are some");
    let state = format!(
        "On {}{}, {} is resident for {} live.",
        own.allocator,
        if own.basis == Basis::Simulated { " (simulated)" } else { "" },
        bytes(parts.resident_bytes),
        bytes(parts.live_bytes)
    );
    let cause = match *largest {
        _ if !parts.is_wasteful() => None,
        "pinned" => culprit_text(own),
        "kept" => Some(format!("The allocator keeps {} of free pages.", bytes(parts.kept_bytes))),
        "rounding" => Some(format!("Rounding of sizes takes {}.", bytes(parts.rounding_bytes))),
        _ => Some(format!("The allocator's metadata takes {}.", bytes(parts.metadata_bytes))),
    };
    [Some(state), cause, advice_text(found), harder_text(found)].into_iter().flatten().collect()
}

/// A change that is harder than the advised one, and leaves at most two thirds as much.
fn harder_text(found: &Explanation) -> Option<String> {
    let remedies = found.remedies.as_ref()?;
    let advised_bytes = remedies.advice()?.resident_bytes;
    let better = remedies.tried.iter().find(|it| 3 * it.resident_bytes < 2 * advised_bytes)?;
    let label = if better.basis == Basis::Simulated { " (simulated)" } else { "" };
    Some(format!(
        "With more work, {} leaves {}{label}.",
        change_text(better),
        bytes(better.resident_bytes)
    ))
}

fn advice_text(found: &Explanation) -> Option<String> {
    let remedies = found.remedies.as_ref()?;
    let Some(advice) = remedies.advice() else {
        return Some("Nothing would help much: to hold less, the program has to ask for less. `heapsmith info` shows who asks.".into());
    };
    let (left, allocator) = (bytes(advice.resident_bytes), &advice.allocator);
    let purge =
        advice.purge.map(|call| format!(", and call {call} after a burst")).unwrap_or_default();
    Some(match advice.kind {
        RemedyKind::Purge => {
            format!("Call {} at such a moment, which leaves {left}.", advice.purge?)
        }
        RemedyKind::Allocator => format!("Use {allocator}{purge}, which leaves {left}."),
        RemedyKind::Generated => {
            format!(
                "Generate an allocator with `heapsmith synth --goal memory`, which leaves {left} (simulated)."
            )
        }
        RemedyKind::Pool => {
            format!(
                "Give the blocks from {} a pool of their own{purge}, which leaves {left}.",
                pool_text(&advice.stacks)
            )
        }
        RemedyKind::Move => {
            let helping =
                remedies.tried.iter().filter(|it| it.helps && it.kind != RemedyKind::Move);
            let helping = Vec::from_iter(helping.map(change_text));
            let (how, rest) =
                match listed(&Vec::from_iter(helping.iter().map(String::as_str)), "or") {
                    none if none.is_empty() && lacks_stacks(found) => {
                        ("Of what could be tried, moving them helps", String::new())
                    }
                    none if none.is_empty() => ("Only moving them helps", String::new()),
                    some => ("Moving them helps most", format!(" Less is saved by {some}.")),
                };
            let is_pooled =
                remedies.tried.iter().any(|it| it.kind == RemedyKind::Pool && !it.helps);
            let why = if is_pooled {
                "They lie scattered among freed blocks from the same code, as if at random, so a pool cannot keep them apart. "
            } else {
                ""
            };
            format!(
                "{why}{how}: made again in a new heap, by a defragmenter, a reload or a restart, the live blocks take {left}.{rest}"
            )
        }
    })
}

/// The output of `explain`, with the `top` sites.
pub fn explanation_text(trace: &Trace, found: &Explanation, top: usize) -> String {
    let mut text =
        format!("{}: {}\n", printable(&trace.path().to_string_lossy()), moment_text(trace, found));
    text.extend(tables(found, top).iter().map(Table::for_terminal));
    text += "\n";
    text.extend(
        remarks(trace, found).iter().chain(&verdict(found)).map(|line| printable(line) + "\n"),
    );
    text
}

/// `warnings` come before its own.
pub(crate) fn fields(
    trace: &Trace,
    found: &Explanation,
    top: usize,
    warnings: &[String],
) -> impl Serialize + use<> {
    #[derive(Serialize)]
    struct Output {
        at: serde_json::Value,
        #[serde(flatten)]
        own: Dissection,
        advice: Option<serde_json::Value>,
        verdict: Vec<String>,
        remedies: Vec<Remedy>,
        results: Vec<Dissection>,
        warnings: Vec<String>,
    }
    let mut results = found.dissections.clone();
    results.iter_mut().for_each(|result| result.sites.truncate(top));
    let seconds =
        trace.summary().duration_microseconds.map(|_| found.instant.nanoseconds as f64 / 1e9);
    let remedies = found.remedies.as_ref();
    Output {
        at: json!({ "call": found.instant.calls, "seconds": seconds }),
        own: results[0].clone(),
        advice: remedies
            .map(|it| it.advice().map_or(json!("nothing"), |advice| json!(advice.kind))),
        verdict: verdict(found),
        remedies: remedies.map(|it| it.tried.clone()).unwrap_or_default(),
        results,
        warnings: [warnings, &remarks(trace, found)].concat(),
    }
}

/// The output of `explain --json`.
pub fn explanation_json(
    trace: &Trace,
    found: &Explanation,
    top: usize,
    warnings: &[String],
) -> String {
    pretty(&fields(trace, found, top, warnings))
}
