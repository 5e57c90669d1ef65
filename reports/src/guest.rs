//! The verdict of `tune` on a guest, in words, as a table and as JSON.

use heapsmith_bench::{Change, Estimate};
use heapsmith_synth::Target;
use heapsmith_tracer::Clock;
use heapsmith_tuning::{GuestFigure, GuestOutcome, GuestTuning, GuestVerdict, LIBRARY_VARIABLE};
use serde_json::{Value, json};

use crate::benchmark::{NO_DIFFERENCE, percent_text};
use crate::design::{heap_size_text, layout_text};
use crate::format::table::{Cell, Table};
use crate::format::text::{printable, quoted};
use crate::format::units::{count, duration};
use crate::json::pretty;

const FIGURES: [GuestFigure; 3] = [GuestFigure::Boot, GuestFigure::Workload, GuestFigure::Metric];

pub(crate) fn headline(tuning: &GuestTuning) -> String {
    match (&tuning.generated.flag, tuning.verdict()) {
        (Some(flag), _) => format!("Do not use the generated allocator: {flag}."),
        (_, GuestVerdict::Change) => "Use the generated allocator.".into(),
        (_, GuestVerdict::Keep) => {
            "Keep the allocator that you have: the generated one is not shown to beat it.".into()
        }
        (_, GuestVerdict::Inconclusive) => format!(
            "Inconclusive: {} rounds leave a change that matters open. Give more with --rounds.",
            tuning.rounds()
        ),
    }
}

fn figure_name(tuning: &GuestTuning, figure: GuestFigure) -> String {
    let unit = match tuning.clock {
        Clock::Instructions => "instructions (emulated)",
        Clock::Seconds => "time",
    };
    match figure {
        GuestFigure::Boot => format!("boot, {unit}"),
        GuestFigure::Workload => format!("workload, {unit}"),
        GuestFigure::Metric => {
            let metric = tuning.metric.as_ref();
            let name = metric.and_then(|it| it.name.as_deref()).unwrap_or("metric");
            let unit = metric.and_then(|it| it.unit.as_ref()).map(|unit| format!(", {unit}"));
            let basis = if tuning.clock == Clock::Instructions { " (emulated)" } else { "" };
            format!("{name}{}{basis}", unit.unwrap_or_default())
        }
    }
}

fn figure_row(tuning: &GuestTuning, figure: GuestFigure) -> Option<Vec<Cell>> {
    let cell = |outcome: &GuestOutcome| {
        let Estimate { mean, .. } = outcome.estimate(figure)?;
        let text = match (figure, tuning.clock) {
            (GuestFigure::Metric, _) => format!("{mean:.*}", if mean < 100.0 { 3 } else { 0 }),
            (_, Clock::Instructions) => count(mean.round() as u64),
            (_, Clock::Seconds) => duration(1e9 * mean),
        };
        Some(Cell::from(text).with("", mean))
    };
    let (ratio, change) = tuning.difference(figure)?;
    let remark = match change {
        Change::Better => "better",
        Change::Worse => "worse",
        Change::NoMeasurableDifference if tuning.is_open(figure) => "inconclusive",
        Change::NoMeasurableDifference => NO_DIFFERENCE,
    };
    let percent = Cell::from(percent_text(ratio)).with(" (%)", 100.0 * (ratio.mean - 1.0));
    let name = figure_name(tuning, figure).into();
    Some(vec![name, cell(&tuning.current)?, cell(&tuning.generated)?, percent, remark.into()])
}

fn exact_row(
    name: &str,
    theirs: Option<u64>,
    ours: Option<u64>,
    cell: fn(u64) -> Cell,
) -> Vec<Cell> {
    let change = ours.zip(theirs).map(|(ours, theirs)| {
        let percent = 100.0 * (ours as f64 / theirs as f64 - 1.0);
        Cell::from(format!("{percent:+.1} %")).with(" (%)", percent)
    });
    let remark = match ours.zip(theirs) {
        Some((ours, theirs)) if ours < theirs => "better",
        Some((ours, theirs)) if ours > theirs => "worse",
        _ => "",
    };
    let cells = [theirs.map(cell), ours.map(cell), change].map(Cell::or_absent);
    [name.into()].into_iter().chain(cells).chain([remark.into()]).collect()
}

pub(crate) fn table(tuning: &GuestTuning) -> Table {
    let GuestTuning { current, generated, .. } = tuning;
    let sizes = [
        exact_row("least RAM, MiB", current.least_ram_kib, generated.least_ram_kib, |kib| {
            Cell::number(kib as f64 / 1024.0, 2)
        }),
        exact_row(
            "image, bytes",
            Some(current.image_bytes),
            Some(generated.image_bytes),
            Cell::count,
        ),
    ];
    let figures = FIGURES.into_iter().filter_map(|figure| figure_row(tuning, figure));
    Table {
        name: "guest",
        title: format!("The guest, in {} rounds with {} MiB", tuning.rounds(), tuning.ram_mib),
        header: ["figure", "its own allocator", "generated", "change", "verdict"]
            .map(String::from)
            .into(),
        rows: sizes.into_iter().chain(figures).collect(),
        note: "Each interval has 95 % confidence. The least RAM is found to 1 %, and has no margin.",
    }
}

pub(crate) fn findings(tuning: &GuestTuning) -> Vec<String> {
    let is_emulated = tuning.clock == Clock::Instructions;
    let lacks_boot = tuning.rounds() > 0 && tuning.difference(GuestFigure::Boot).is_none();
    let remarks = [
        (
            is_emulated,
            "It ran under software emulation. Instructions are not time: they leave out cache misses.",
        ),
        (
            is_emulated && tuning.metric.is_some(),
            "The metric is from those runs too, so it need not hold on real cores.",
        ),
        (
            lacks_boot,
            "The boot has no figure, since the guest was not seen to reach a symbol `main`.",
        ),
        (tuning.synthesis.design.hardened, "The generated allocator is hardened."),
        (
            tuning.is_held_out.is_none(),
            "It was made from the traces in --train. The test is fair only if those are of another input.",
        ),
        (
            tuning.is_held_out == Some(false),
            "It was measured on the input that it was made from. For a fair test, give --train a trace of another.",
        ),
    ];
    let left = match tuning.synthesis.requirements.target {
        Target::ElfLoader => {
            "The root file system is left with the generated allocator in it.".into()
        }
        _ => format!("{} is left built with the generated allocator.", tuning.image_path.display()),
    };
    (tuning.synthesis.heap_size.map(|it| heap_size_text(it).trim_end().to_owned()).into_iter())
        .chain(remarks.into_iter().filter(|it| it.0).map(|it| it.1.to_owned()))
        .chain([left])
        .collect()
}

/// What it says, and the line itself.
pub(crate) fn build_line(tuning: &GuestTuning) -> Option<(&'static str, String)> {
    let what = match tuning.verdict() {
        GuestVerdict::Change => "Build the image with:",
        _ => "To try the generated allocator anyway, build with:",
    };
    let (folder, script) = (quoted(&tuning.folder), quoted(tuning.build.as_ref()));
    let line = format!("{LIBRARY_VARIABLE}={folder} sh -c {script}");
    tuning.generated.flag.is_none().then_some((what, line))
}

/// The end of the output of `tune` for a guest.
pub fn guest_verdict_text(tuning: &GuestTuning) -> String {
    let mut text = format!("{}\n{}\n", printable(&headline(tuning)), table(tuning).for_terminal());
    text.extend(tuning.synthesis.layout.iter().map(layout_text));
    text.extend(findings(tuning).iter().map(|finding| format!("- {}\n", printable(finding))));
    text.extend(build_line(tuning).map(|(what, line)| format!("{what}\n    {line}\n")));
    text
}

fn outcome_json(tuning: &GuestTuning, outcome: &GuestOutcome, is_baseline: bool) -> Value {
    let [boot, workload, metric] = FIGURES.map(|figure| {
        let Estimate { mean, low, high, .. } = outcome.estimate(figure)?;
        let (ratio, change) = tuning.difference(figure).filter(|_| !is_baseline).unzip();
        let samples = outcome.samples(figure);
        Some(json!({
            "mean": mean, "low": low, "high": high, "samples": samples, "ratio": ratio, "change": change,
        }))
    });
    json!({
        "allocator": outcome.allocator,
        "flag": outcome.flag,
        "least_ram_mib": outcome.least_ram_kib.map(|kib| kib.div_ceil(1024)),
        "least_ram_kib": outcome.least_ram_kib,
        "image_bytes": outcome.image_bytes,
        "boot": boot,
        "workload": workload,
        "metric": metric,
    })
}

/// The output of `tune --json` for a guest.
pub fn guest_tuning_json(tuning: &GuestTuning, warnings: &[String]) -> String {
    let (verdict, is_emulated) = (tuning.verdict(), tuning.clock == Clock::Instructions);
    let winner = if verdict == GuestVerdict::Change { &tuning.generated } else { &tuning.current };
    let target: Target = tuning.synthesis.requirements.target;
    pretty(&json!({
        "verdict": {
            "use": winner.allocator,
            "change": verdict == GuestVerdict::Change,
            "inconclusive": verdict == GuestVerdict::Inconclusive,
            "headline": headline(tuning),
            "findings": findings(tuning),
            "build_line": build_line(tuning).map(|(_, line)| line),
        },
        "warnings": warnings,
        "held_out": tuning.is_held_out,
        "guest": {
            "target": target.name(),
            "emulated": is_emulated,
            "unit": if is_emulated { "instructions" } else { "seconds" },
            "rounds": tuning.rounds(),
            "ram_mib": tuning.ram_mib,
            "heap_bytes": tuning.synthesis.heap_size.map(|it| it.needed_bytes),
            "results": [
                outcome_json(tuning, &tuning.current, true),
                outcome_json(tuning, &tuning.generated, false),
            ],
        },
    }))
}
