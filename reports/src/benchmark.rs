//! What `bench` found, as tables and sentences.

use heapsmith_bench::{Benchmark, Change, Difference, Estimate, Figure, Outcome, OutputCheck};

use crate::format::table::{Cell, Table};
use crate::format::text::{printable, whole_command_line};
use crate::format::units::{MIB, bytes};

pub(crate) const NO_DIFFERENCE: &str = "no measurable difference";
pub(crate) const INCONCLUSIVE: &str = "inconclusive";

pub(crate) fn label(outcome: &Outcome) -> String {
    let file = outcome.malloc_from.as_deref().and_then(|path| path.rsplit('/').next());
    let file = file.filter(|_| outcome.allocator == heapsmith_simulator::Contender::CURRENT);
    match outcome.same_as.as_deref().or(file) {
        Some(name) => format!("{} ({name})", outcome.allocator),
        None => outcome.allocator.clone(),
    }
}

pub(crate) fn figure_name(benchmark: &Benchmark, figure: Figure) -> &str {
    match figure {
        Figure::WallTime if benchmark.client.is_some() => "client's wall time",
        Figure::WallTime => "wall time",
        Figure::CpuTime => "CPU time",
        Figure::PeakMemory => "peak resident memory",
        Figure::MeanMemory => "mean resident memory",
        Figure::TreeMemory => "mean PSS of all processes",
        Figure::Metric => benchmark.metric_name.as_deref().unwrap_or("metric"),
    }
}

/// The heading for a figure, and what to divide it by.
pub(crate) fn unit(benchmark: &Benchmark, figure: Figure) -> (String, f64) {
    let is_quick = benchmark.results[0].estimate(figure).is_some_and(|it| it.mean < 0.1);
    let (unit, size) = match figure {
        Figure::WallTime | Figure::CpuTime if is_quick => ("ms", 1e-3),
        Figure::WallTime | Figure::CpuTime => ("s", 1.0),
        Figure::PeakMemory | Figure::MeanMemory | Figure::TreeMemory => ("MiB", MIB),
        Figure::Metric => {
            let better = if benchmark.lower_metric_is_better { "lower" } else { "higher" };
            let unit =
                benchmark.metric_unit.as_ref().map(|unit| format!("{unit}, ")).unwrap_or_default();
            return (format!("{}, {unit}{better} is better", figure_name(benchmark, figure)), 1.0);
        }
    };
    (format!("{}, {unit}", figure_name(benchmark, figure)), size)
}

fn interval_cell(text: String, Estimate { mean, low, high, .. }: Estimate, unit: f64) -> Cell {
    Cell::from(text).with("", mean / unit).with(": low", low / unit).with(": high", high / unit)
}

fn estimate_cell(estimate: Estimate, unit: f64) -> Cell {
    let [mean, low, high] = [estimate.mean, estimate.low, estimate.high].map(|it| it / unit);
    let digits = (2.0 - mean.log10().floor()).max(0.0) as usize;
    interval_cell(format!("{mean:.digits$} ({low:.digits$} to {high:.digits$})"), estimate, unit)
}

/// As in `-12.3 % (-15.0 to -9.4)`.
pub(crate) fn percent_text(ratio: Estimate) -> String {
    let [mean, low, high] = [ratio.mean, ratio.low, ratio.high].map(|it| 100.0 * (it - 1.0));
    format!("{mean:+.1} % ({low:+.1} to {high:+.1})")
}

pub(crate) fn tables(benchmark: &Benchmark) -> Vec<Table> {
    let (baseline, figures) = (&benchmark.results[0], || benchmark.figures());
    let figure_row = |outcome: &Outcome| {
        let cell =
            |figure| Some(estimate_cell(outcome.estimate(figure)?, unit(benchmark, figure).1));
        [Some(label(outcome).into())].into_iter().chain(figures().map(cell)).collect::<Option<_>>()
    };
    let change_row = |outcome: &Outcome, figure: Figure| {
        let found = benchmark.difference(outcome, baseline, figure)?;
        let verdict = match found.change {
            Change::Better => "better",
            Change::Worse => "worse",
            _ if found.is_inconclusive => INCONCLUSIVE,
            Change::NoMeasurableDifference => NO_DIFFERENCE,
        };
        let Estimate { mean, low, high, .. } = found.ratio;
        let ratio = interval_cell(format!("{mean:.3} ({low:.3} to {high:.3})"), found.ratio, 1.0);
        Some(vec![
            label(outcome).into(),
            figure_name(benchmark, figure).into(),
            ratio,
            verdict.into(),
        ])
    };
    let pairs =
        figures().flat_map(|figure| benchmark.results[1..].iter().map(move |it| (it, figure)));
    let tables = [
        Table {
            name: "program",
            title: format!("The whole program, in {} rounds (measured)", benchmark.rounds),
            header: ["allocator".into()]
                .into_iter()
                .chain(figures().map(|it| unit(benchmark, it).0))
                .collect(),
            rows: benchmark.results.iter().filter_map(figure_row).collect(),
            note: "Each is a geometric mean, with its 95 % confidence interval.",
        },
        Table {
            name: "program-ratios",
            title: format!("Against {}, round by round", label(baseline)),
            header: ["allocator", "figure", "ratio", "verdict"].map(String::from).into(),
            rows: pairs.filter_map(|(outcome, figure)| change_row(outcome, figure)).collect(),
            note: "All these verdicts hold together with 95 % confidence. No measurable difference means one of under 5 %.",
        },
    ];
    tables.into_iter().filter(|table| !table.rows.is_empty()).collect()
}

/// Why a benchmark is inconclusive.
pub(crate) fn why_open(benchmark: &Benchmark) -> String {
    let (rounds, least) = (benchmark.rounds, benchmark.least_rounds());
    if rounds < least {
        return format!(
            "{rounds} rounds cannot tell a change from chance, which takes at least {least}"
        );
    }
    let hidden =
        |(figure, Difference { ratio, .. })| (figure, (ratio.high - 1.0).max(1.0 - ratio.low));
    let widest =
        benchmark.open_differences().map(hidden).max_by(|one, other| one.1.total_cmp(&other.1));
    match widest {
        Some((figure, share)) => format!(
            "noise could hide a change of up to {:.0} % in {}",
            100.0 * share,
            figure_name(benchmark, figure)
        ),
        None => "noise leaves open whether the gains outweigh the losses".into(),
    }
}

pub(crate) fn remedy(rounds: usize) -> String {
    format!(
        "At this noise, --rounds {rounds} should settle it. A quieter machine, or more work in each run, would need fewer."
    )
}

pub(crate) fn output_remark(benchmark: &Benchmark) -> &'static str {
    match benchmark.output_check {
        OutputCheck::Exact => "Output was compared byte for byte.",
        OutputCheck::WithoutNumbers => {
            "The numbers in the output can vary by themselves, so only the rest was compared."
        }
        OutputCheck::Empty => {
            "There was no output to compare, so nothing shows that the program's results stay the same."
        }
        _ => {
            "Output was not compared, since it varies by itself or was to be ignored, so nothing shows that the program's results stay the same."
        }
    }
}

pub(crate) fn no_turns_text(reason: &str) -> String {
    format!("The runs did not take turns, which would cancel most noise: {reason}.")
}

/// What weakens the results.
pub(crate) fn warnings(benchmark: &Benchmark) -> Vec<String> {
    let flags = (benchmark.results.iter()).filter_map(|it| {
        Some(format!("Flagged, and left out: {}, since {}.", label(it), it.flag.as_ref()?))
    });
    let is_brief = benchmark.results[0].estimate(Figure::WallTime).is_some_and(|it| it.mean < 0.05);
    let brief = "A run takes under 50 ms, so start-up weighs heavily: give the program more work.";
    let open = benchmark
        .rounds_to_settle()
        .map(|rounds| format!("Inconclusive: {}. {}", why_open(benchmark), remedy(rounds)));
    flags
        .chain(
            (benchmark.output_check != OutputCheck::Exact).then(|| output_remark(benchmark).into()),
        )
        .chain(benchmark.why_no_turns.as_deref().map(no_turns_text))
        .chain(open)
        .chain(is_brief.then(|| brief.into()))
        .collect()
}

/// What was checked, how the rounds were run, and the warnings.
pub(crate) fn remarks(benchmark: &Benchmark) -> Vec<String> {
    let method = [
        (
            true,
            "Each preloaded allocator was checked to take over malloc, and each exit status to match.",
        ),
        (benchmark.output_check == OutputCheck::Exact, output_remark(benchmark)),
        (
            benchmark.why_no_turns.is_none(),
            "The runs of each round took short turns, and the pauses are not counted.",
        ),
    ];
    let method =
        method.into_iter().filter(|(applies, _)| *applies).map(|(_, remark)| remark.to_owned());
    let early =
        benchmark.results.iter().filter(|it| it.flag.is_none() && it.rounds() < benchmark.rounds);
    let early = early.map(|it| format!("{} left after {} rounds.", label(it), it.rounds()));
    method.chain(early).chain(warnings(benchmark)).collect()
}

pub(crate) fn command_text(benchmark: &Benchmark) -> String {
    let mut text = whole_command_line(&benchmark.command);
    if benchmark.input_bytes > 0 {
        text += &format!(", with {} of standard input", bytes(benchmark.input_bytes));
    }
    if let Some(client) = &benchmark.client {
        text += &format!(", driven by {}", printable(client));
    }
    text
}

/// The output of `bench`.
pub fn benchmark_text(benchmark: &Benchmark) -> String {
    let mut text = command_text(benchmark) + "\n";
    text.extend(tables(benchmark).iter().map(Table::for_terminal));
    text += "\n";
    text.extend(remarks(benchmark).iter().map(|remark| printable(remark) + "\n"));
    text
}
