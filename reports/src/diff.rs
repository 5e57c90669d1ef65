//! What `diff` found.

use heapsmith_sites::{Change, Changes, Totals};
use heapsmith_trace::Trace;
use serde::Serialize;

use crate::format::table::{Cell, aligned};
use crate::format::text::printable;
use crate::format::units::{bytes, count};
use crate::json::pretty;
use crate::trace::time_text;
use crate::trace::usage::site_text;
use crate::window_remark;

/// Two traces, and how the second differs.
pub struct Diff<'a> {
    /// The earlier first.
    pub traces: [&'a Trace; 2],
    /// By site.
    pub changes: &'a Changes,
    /// By how much the heap may grow, if that is limited.
    pub threshold_bytes: Option<u64>,
    /// How many sites to show.
    pub top: usize,
}

impl Diff<'_> {
    /// Whether the heap has grown by more than the threshold.
    pub fn fails(&self) -> bool {
        self.threshold_bytes.is_some_and(|most| self.changes.whole.growth_bytes() > most)
    }

    /// A sentence, if the traces are windows and one is longer by over a tenth.
    pub fn unequal_windows(&self) -> Option<String> {
        let length =
            |it: &Trace| it.origin().window.as_ref().and(it.summary().duration_microseconds);
        let (first, second) = (length(self.traces[0])?, length(self.traces[1])?);
        (first.abs_diff(second) > first.min(second) / 10).then(|| {
            format!(
                "The windows last {} and {}, and a longer one has more blocks for that reason alone.",
                time_text(first),
                time_text(second)
            )
        })
    }

    fn remarks(&self) -> Vec<String> {
        let of_each = self.traces.into_iter().zip(self.changes.lacks_stacks).flat_map(|(trace, lacks_stacks)| {
            let name = trace.path().display();
            let others = trace.relatives().map_or(0, |all| all.len() - 1);
            [
                window_remark(trace),
                lacks_stacks.then(|| format!("{name} has no call stacks, so only the totals are compared.")),
                trace.summary().truncated.then(|| format!("{name} is truncated, so it may lack its peak and its last frees.")),
                (others > 0).then(|| format!("{name} has traces of {others} other processes beside it, which are not compared.")),
            ]
        });
        let lumped = self.changes.lumped_modules.iter().map(|module| {
            format!("The sites of {module} that have no symbol count as one, since the traces are not of one build of it.")
        });
        of_each.flatten().chain(lumped).chain(self.unequal_windows()).collect()
    }
}

fn signed(before: u64, after: u64, unit: fn(u64) -> String) -> Cell {
    let sign = if after < before { "-" } else { "+" };
    Cell::or_absent(
        (before != after).then(|| format!("{sign}{}", unit(before.abs_diff(after))).into()),
    )
}

/// The output of `diff`.
pub fn diff_text(diff: &Diff) -> String {
    type Figure = (&'static str, fn(&Totals) -> u64, fn(u64) -> String);
    let figures: [Figure; 4] = [
        ("live at the peak", |it| it.bytes_at_peak, bytes),
        ("never freed", |it| it.final_bytes, bytes),
        ("allocated", |it| it.bytes, bytes),
        ("allocations", |it| it.calls, count),
    ];
    let Changes { whole, sites, .. } = diff.changes;
    let totals = figures.map(|(name, figure, unit)| {
        let (before, after) = (figure(&whole.before), figure(&whole.after));
        let ratio = (before > 0).then(|| Cell::number(after as f64 / before as f64, 2));
        vec![
            name.into(),
            unit(before).into(),
            unit(after).into(),
            signed(before, after, unit),
            Cell::or_absent(ratio),
        ]
    });
    let [before, after] = diff.traces.map(|trace| trace.path().display().to_string());
    let mut text = aligned(&["", &before, &after, "change", "ratio"], &totals, 0) + "\n";

    let row = |Change { stack, before, after, .. }: &Change| {
        let mark = match (before.calls, after.calls) {
            (0, _) => "new: ",
            (_, 0) => "gone: ",
            _ => "",
        };
        let changes = figures.map(|(_, figure, unit)| signed(figure(before), figure(after), unit));
        changes.into_iter().chain([format!("{mark}{}", site_text(stack)).into()]).collect()
    };
    let rows: Vec<Vec<Cell>> = sites.iter().take(diff.top).map(row).collect();
    let header = Vec::from_iter(
        figures.iter().map(|figure| figure.0).chain(["function < its usual caller"]),
    );
    text += &match sites.len() {
        0 if diff.changes.lacks_stacks.contains(&true) => String::new(),
        0 => "\nNo site has changed.\n".into(),
        all => format!(
            "\nSites that changed: {} of {}\n{}\n",
            rows.len(),
            count(all as u64),
            aligned(&header, &rows, 4)
        ),
    };
    text.extend(diff.remarks().iter().map(|remark| format!("\n{}\n", printable(remark))));
    text.extend(diff.threshold_bytes.map(|most| {
        let side = if diff.fails() { "over" } else { "within" };
        format!(
            "\nThe heap has grown by {}, which is {side} the threshold of {}.\n",
            bytes(whole.growth_bytes()),
            bytes(most)
        )
    }));
    text
}

/// The output of `diff --json`.
pub fn diff_json(diff: &Diff) -> String {
    #[derive(Serialize)]
    struct Output<'a> {
        #[serde(flatten)]
        whole: &'a Change,
        growth_bytes: u64,
        threshold_bytes: Option<u64>,
        over_threshold: bool,
        sites: &'a [Change],
        warnings: Vec<String>,
    }
    let Changes { whole, sites, .. } = diff.changes;
    pretty(&Output {
        whole,
        growth_bytes: whole.growth_bytes(),
        threshold_bytes: diff.threshold_bytes,
        over_threshold: diff.fails(),
        sites: &sites[..sites.len().min(diff.top)],
        warnings: diff.remarks(),
    })
}
