//! The verdict of `tune` in words, with the lines that put it to use.

use heapsmith_bench::{Benchmark, Change, Outcome, OutputCheck};
use heapsmith_runner::Preload;
use heapsmith_simulator::{AllocatorResult, Basis, RemedyKind};
use heapsmith_synth::LIBRARY_FILE;
use heapsmith_tuning::{GENERATED, Tuning, Verdict};
use serde::Serialize;

use crate::benchmark::{
    INCONCLUSIVE, NO_DIFFERENCE, figure_name, label, no_turns_text, output_remark, percent_text,
    remedy, why_open,
};
use crate::design::{training_text, unpreloadable};
use crate::explanation;
use crate::format::text::{listed, printable, quoted};
use crate::format::units::bytes;
use crate::race::{ceiling_text, gains_text};

#[derive(Serialize)]
pub(crate) struct Advice {
    #[serde(rename = "use")]
    pub allocator: String,
    #[serde(rename = "change")]
    pub is_a_change: bool,
    #[serde(rename = "inconclusive")]
    pub is_inconclusive: bool,
    pub rounds_to_settle: Option<usize>,
    pub output_check: OutputCheck,
    pub best_peer: Option<String>,
    pub headline: String,
    pub findings: Vec<String>,
    pub run_line: Option<String>,
    pub build_line: Option<String>,
}

/// The end of the output of `tune`.
pub fn verdict_text(tuning: &Tuning) -> String {
    let advice = advice(tuning);
    let mut text = printable(&advice.headline) + "\n";
    text.extend(advice.findings.iter().map(|finding| format!("- {}\n", printable(finding))));
    text.extend(advice.instructions().map(|(what, line)| format!("{what}\n    {line}\n")));
    text
}

fn headline(benchmark: &Benchmark, verdict: Verdict) -> String {
    let current = &benchmark.results[0];
    match (verdict.winner, &current.flag) {
        (_, Some(flag)) => {
            format!("No verdict: the program is unsteady on its own allocator, where {flag}.")
        }
        _ if !verdict.has_rival => {
            format!("No verdict: no other allocator could be raced against {}.", label(current))
        }
        _ if verdict.is_inconclusive => format!("Inconclusive: {}.", why_open(benchmark)),
        (None, _) => {
            format!("Keep the allocator that you have: none is shown to beat {}.", label(current))
        }
        (Some(winner), _) if winner.allocator == GENERATED => "Use the generated allocator.".into(),
        (Some(peer), _) => format!("Use {}.", peer.allocator),
    }
}

pub(crate) fn advice(tuning: &Tuning) -> Advice {
    let (benchmark, verdict) = (&tuning.benchmark, tuning.verdict());
    let Verdict { winner, rounds_to_settle, best_peer, is_inconclusive, .. } = verdict;
    let (current, output_check) = (&benchmark.results[0], benchmark.output_check);
    let generated = benchmark.results.iter().find(|outcome| outcome.allocator == GENERATED);
    let pairs = [
        (winner.filter(|winner| winner.allocator != GENERATED), Some(current), ""),
        (generated, Some(current), ""),
        (generated, best_peer, "the best peer, "),
    ];
    let offered = winner.or(generated.filter(|it| it.flag.is_none()));
    let (run_line, build_line) = offered.map_or((None, None), |it| lines_for(tuning, it));
    let findings = (pairs.into_iter())
        .filter_map(|(ours, theirs, role)| contrast(benchmark, ours?, theirs?, role))
        .chain(rounds_to_settle.map(remedy))
        .chain(rounds_to_settle.and(benchmark.why_no_turns.as_ref()).map(|it| no_turns_text(it)))
        .chain((output_check != OutputCheck::Exact).then(|| output_remark(benchmark).into()))
        .chain(gains_text(&tuning.gains))
        .chain(tuning.ceiling.map(ceiling_text))
        .chain(training_text(&tuning.synthesis))
        .chain(in_replay(tuning))
        .chain(survivors_text(tuning))
        .chain(caveats(tuning))
        .chain((offered.is_some() && run_line.is_none()).then(unpreloadable))
        .collect();
    Advice {
        allocator: winner.unwrap_or(current).allocator.clone(),
        is_a_change: winner.is_some(),
        is_inconclusive,
        rounds_to_settle,
        output_check,
        best_peer: best_peer.map(|peer| peer.allocator.clone()),
        headline: headline(benchmark, verdict),
        findings,
        run_line,
        build_line,
    }
}

/// To run on it as it was measured, and to link it in.
fn lines_for(tuning: &Tuning, winner: &Outcome) -> (Option<String>, Option<String>) {
    let is_generated = winner.allocator == GENERATED;
    let library = match (is_generated, &winner.malloc_from) {
        (false, Some(path)) => path.into(),
        _ => tuning.folder.join(LIBRARY_FILE),
    };
    let is_nameable = Preload::can_name(&library);
    let run = is_nameable.then(|| format!("LD_PRELOAD={}", quoted(&library)));
    let build = match (is_generated, library.parent()) {
        // Groups by return address would not survive a new link.
        (true, _) if !tuning.synthesis.design.modules.is_empty() => None,
        (true, _) => {
            let source = quoted(&tuning.folder.join("heapsmith_alloc.c"));
            Some(format!("-O2 -x c {source} -x none -pthread"))
        }
        (false, Some(folder)) if is_nameable && !library.ends_with("libc.so.6") => Some(format!(
            "-Wl,--no-as-needed {} -Xlinker -rpath -Xlinker {}",
            quoted(&library),
            quoted(folder)
        )),
        _ => None,
    };
    (run, build)
}

fn caveats(tuning: &Tuning) -> impl Iterator<Item = String> {
    let results = &tuning.benchmark.results[1..];
    let flags = results
        .iter()
        .filter_map(|it| Some(format!("Do not use {}: {}.", label(it), it.flag.as_ref()?)));
    let too_large = results.iter().filter(|it| !tuning.keeps_to_limit(it));
    let too_large = too_large.map(|it| format!("{} is over --max-heap in replay.", label(it)));
    let others = [
        (
            tuning.synthesis.design.hardened,
            "The generated allocator is hardened, and the others are not.",
        ),
        (
            tuning.is_held_out && tuning.gains.iter().any(|gain| gain.taken),
            "The race chose on this input, though the design is from another.",
        ),
        (
            !tuning.is_held_out,
            "It was measured on the input that it was made from. For a fair test, give --train a trace of another.",
        ),
    ];
    flags.chain(too_large).chain(others.into_iter().filter(|it| it.0).map(|it| it.1.into()))
}

fn contrast(benchmark: &Benchmark, ours: &Outcome, theirs: &Outcome, role: &str) -> Option<String> {
    let (mut clear, mut level, mut open) = (Vec::new(), Vec::new(), Vec::new());
    for figure in benchmark.figures() {
        let found = benchmark.difference(ours, theirs, figure)?;
        let name = figure_name(benchmark, figure);
        match found.change {
            _ if found.is_inconclusive => open.push(name),
            Change::NoMeasurableDifference => level.push(name),
            Change::Better => clear.push(format!("{name} {}", percent_text(found.ratio))),
            Change::Worse => clear.push(format!("{name} {}, a loss", percent_text(found.ratio))),
        }
    }
    for (what, names, conjunction) in [(NO_DIFFERENCE, level, "or"), (INCONCLUSIVE, open, "and")] {
        clear.extend(
            (!names.is_empty()).then(|| format!("{what} in {}", listed(&names, conjunction))),
        );
    }
    Some(format!("{} against {role}{}: {}.", label(ours), label(theirs), clear.join("; ")))
}

/// If what limits the generated allocator is something that no allocator can change.
fn survivors_text(tuning: &Tuning) -> Option<String> {
    let (trace, found) = (&tuning.compared.0, tuning.compared.1.explanation.as_ref()?);
    let is_stuck = found.remedies.as_ref()?.advice()?.kind == RemedyKind::Move;
    let sentences = explanation::verdict(found).join(" ");
    is_stuck.then(|| {
        format!(
            "Memory is limited by survivors, at {}. {sentences}",
            explanation::moment_text(trace, found)
        )
    })
}

fn in_replay(tuning: &Tuning) -> Option<String> {
    let comparison = tuning.whole_replay();
    let (of_largest, of_all) = match tuning.compared.1.workers[..] {
        [] => ("", ""),
        _ => (" of its largest process", " for all together"),
    };
    let complete = || comparison.results.iter().filter(|it| it.failure.is_none());
    let ours = complete().find(|it| it.allocator == GENERATED)?;
    let others = || complete().filter(|it| it.allocator != GENERATED);
    let time = |it: &AllocatorResult| {
        Some(it.latency_ns.as_ref()?.mean).filter(|_| it.basis == Basis::Measured)
    };
    let timed = others().filter_map(|it| Some((it, time(it)?)));
    let (fastest, its_time) = timed.min_by(|one, other| one.1.total_cmp(&other.1))?;
    let smallest = others().min_by_key(|it| {
        u128::from(it.peak_footprint_bytes) * u128::from(it.mean_footprint_bytes)
    })?;
    Some(format!(
        "In replay, a generated call takes {:.1} ns, against {its_time:.1} for the fastest other, {}. \
             Its heap is {} at the peak{of_largest} and {} on average{of_all}, \
             against {} and {} for the smallest other, {}{}.",
        time(ours)?,
        fastest.allocator,
        bytes(ours.peak_footprint_bytes),
        bytes(ours.mean_footprint_bytes),
        bytes(smallest.peak_footprint_bytes),
        bytes(smallest.mean_footprint_bytes),
        smallest.allocator,
        if smallest.basis == Basis::Simulated { " (simulated)" } else { "" }
    ))
}

impl Advice {
    pub fn instructions(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let run = if self.is_a_change {
            "Run the program with:"
        } else {
            "To try the generated allocator anyway, run with:"
        };
        let build = match (&self.run_line, self.is_a_change) {
            (Some(_), _) => "Or link with this, in place of any other allocator:",
            (None, true) => "Link with this, in place of any other allocator:",
            (None, false) => "To try the generated allocator anyway, link with:",
        };
        let lines = [(run, &self.run_line), (build, &self.build_line)];
        lines.into_iter().filter_map(|(what, line)| Some((what, line.as_deref()?)))
    }
}
