//! The part of `info` that says who allocated, how much, and for how long.

use std::cmp::Reverse;
use std::fmt::Write;

use heapsmith_sites::{Bucket, Distribution, Growth, Place, Site, Usage};
use heapsmith_trace::Summary;

use crate::format::table::{Cell, Table, aligned};
use crate::format::text::printable;
use crate::format::units::count;

const LONGEST_FUNCTION: usize = 70;
const BAR_WIDTH: f64 = 40.0;

const NEVER_FREED: &str = "bytes never freed";

type Measure = fn(&Site) -> u64;
const RANKINGS: [(&str, Measure); 5] = [
    ("calls", |site| site.calls),
    ("bytes", |site| site.bytes),
    ("share of the peak", |site| site.bytes_at_peak),
    (NEVER_FREED, |site| site.final_bytes),
    ("bytes mapped outside malloc", |site| site.mapped_bytes),
];

fn leaders(usage: &Usage, measure: Measure, most: usize) -> Vec<usize> {
    let mut sites: Vec<usize> =
        (0..usage.sites.len()).filter(|&site| measure(&usage.sites[site]) > 0).collect();
    sites.sort_by_key(|&site| Reverse(measure(&usage.sites[site])));
    sites.truncate(most);
    sites
}

/// The sites that are among the `most` first by any measure, by calls.
pub(crate) fn top_sites(usage: &Usage, most: usize) -> Vec<&Site> {
    let mut sites: Vec<usize> =
        RANKINGS.iter().flat_map(|(_, measure)| leaders(usage, *measure, most)).collect();
    sites.sort_by_key(|&site| (Reverse(usage.sites[site].calls), site));
    sites.dedup();
    sites.into_iter().map(|site| &usage.sites[site]).filter(|site| !site.stack.is_empty()).collect()
}

pub(crate) fn usage_text(summary: &Summary, usage: &Usage, most: usize) -> String {
    let mut text = String::new();
    if summary.mostly_bypasses_malloc() {
        text += "\nMost memory bypasses malloc: the program maps it itself, so no allocator can change it.\n";
    }
    if usage.sites.iter().any(|site| !site.stack.is_empty()) {
        for (rank, (title, measure)) in RANKINGS.into_iter().enumerate() {
            let whole = usage.sites.iter().map(|site| measure(site) as f64).sum::<f64>();
            let row = |site: usize| {
                let (site, amount) = (&usage.sites[site], measure(&usage.sites[site]));
                let shown = if rank == 0 { Cell::count(amount) } else { Cell::bytes(amount) };
                let [size, lifetime] = typical(site);
                let lifetime = if title == NEVER_FREED { growth_cell(site) } else { lifetime };
                vec![
                    shown,
                    Cell::percent(amount as f64 / whole),
                    size,
                    lifetime,
                    site_text(&site.stack).into(),
                ]
            };
            let rows: Vec<_> = leaders(usage, measure, most).into_iter().map(row).collect();
            let header = [
                if rank == 0 { "calls" } else { "bytes" },
                "share",
                "median size",
                if title == NEVER_FREED { "growth" } else { "median life" },
                "site < its usual caller",
            ];
            section(&mut text, &format!("Top sites by {title}"), &header, &rows);
        }
    } else if !usage.sites.is_empty() {
        text += "\nThe trace has no call stacks, so it does not show who allocated.\n";
    }
    let blocks = usage.sizes.total();
    section(&mut text, "Sizes", &["bytes", "blocks", "share", ""], &spread(&usage.sizes, 0));
    let lifetimes = spread(&usage.lifetimes, blocks - usage.lifetimes.total());
    section(
        &mut text,
        "Lifetimes, in allocator calls",
        &["calls", "blocks", "share", ""],
        &lifetimes,
    );
    text
}

fn section(text: &mut String, title: &str, header: &[&str], rows: &[Vec<Cell>]) {
    if !rows.is_empty() {
        let _ = write!(text, "\n{title}\n{}\n", aligned(header, rows, header.len() - 1));
    }
}

/// The `most` first by any measure.
pub(crate) fn sites_table(usage: &Usage, most: usize) -> Table {
    let row = |site: &Site| {
        let totals = [
            Cell::count(site.calls),
            Cell::bytes(site.bytes),
            Cell::bytes(site.bytes_at_peak),
            Cell::bytes(site.final_bytes),
            growth_cell(site),
        ];
        [site_text(&site.stack).into()].into_iter().chain(totals).chain(typical(site)).collect()
    };
    let header = [
        "site < its usual caller",
        "calls",
        "in all",
        "at the peak",
        "never freed",
        "growth",
        "median size",
        "median life",
    ];
    Table {
        name: "sites",
        title: "Top allocation sites".into(),
        header: header.map(String::from).into(),
        rows: top_sites(usage, most).into_iter().map(row).collect(),
        note: "Sizes are in bytes and lives in allocator calls, both up to the next power of two.",
    }
}

fn growth_cell(site: &Site) -> Cell {
    Cell::or_absent(
        site.growth.map(|it| if it == Growth::Steady { "steady" } else { "one-time" }.into()),
    )
}

fn typical(site: &Site) -> [Cell; 2] {
    let cell = |bucket: Bucket| Cell::from(up_to(bucket)).with("", bucket.to as f64);
    let lifetime = site.lifetimes.median(site.calls - site.lifetimes.total());
    let lifetime = (site.calls > 0).then(|| lifetime.map_or("to the end".into(), cell));
    [site.sizes.median(0).map(cell), lifetime].map(Cell::or_absent)
}

fn up_to(bucket: Bucket) -> String {
    format!("<= {}", count(bucket.to))
}

/// Each range's name and count. `unended` blocks lie beyond them all.
pub(crate) fn ranges(values: &Distribution, unended: u64) -> impl Iterator<Item = (String, u64)> {
    let ranges = values.buckets().map(|bucket| (up_to(bucket), bucket.count));
    ranges.chain((unended > 0).then(|| ("never freed".into(), unended)))
}

fn spread(values: &Distribution, unended: u64) -> Vec<Vec<Cell>> {
    let whole = (values.total() + unended) as f64;
    let row = |(range, blocks): (String, u64)| {
        let share = blocks as f64 / whole;
        let bar = "#".repeat((share * BAR_WIDTH).round() as usize);
        vec![range.into(), Cell::count(blocks), Cell::percent(share), bar.into()]
    };
    ranges(values, unended).map(row).collect()
}

pub(crate) fn site_text(stack: &[Place]) -> String {
    match stack {
        [] => "(no stack)".into(),
        [site] => place_text(site),
        [site, caller, ..] => format!("{} < {}", place_text(site), place_text(caller)),
    }
}

pub(crate) fn place_text(place: &Place) -> String {
    let last_part = |path: &str| printable(path.rsplit('/').next().unwrap_or_default());
    let at = match place.location.line {
        0 => format!("{}+{:#x}", last_part(&place.module), place.offset),
        line => format!("{}:{line}", last_part(&place.location.file)),
    };
    match printable(&place.location.function) {
        function if function.is_empty() => at,
        function if function.chars().count() > LONGEST_FUNCTION => {
            format!("{function:.LONGEST_FUNCTION$}... ({at})")
        }
        function => format!("{function} ({at})"),
    }
}
