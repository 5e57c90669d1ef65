//! What `tune` found, and its verdict.

use std::path::Path;

use heapsmith_bench::{Benchmark, Change, Decision, Outcome, OutputCheck};
use heapsmith_simulator::{AllocatorResult, Basis};
use heapsmith_synth::{Design, LIBRARY_FILE};
use serde::Serialize;

use crate::Compared;
use crate::benchmark::{
    INCONCLUSIVE, NO_DIFFERENCE, change_text, figure_name, label, output_remark, remedy, why_open,
};
use crate::text::{printable, whole_command_line};
use crate::units::bytes;

/// Everything that `tune` made and measured.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Tuning<'a> {
    /// The program on the current allocator, the generated one and the peers.
    pub benchmark: &'a Benchmark,
    /// Its trace in replay.
    pub compared: &'a Compared,
    /// Of the generated allocator.
    pub design: &'a Design,
    /// Where its files are, as an absolute path.
    pub folder: &'a Path,
    /// Why the design is what it is.
    pub reasons: &'a [String],
    /// What the search for groups found, if there was one.
    pub layout: Option<&'a str>,
    /// Whether the design was made from traces of other runs.
    pub is_held_out: bool,
}

#[derive(Serialize)]
pub(crate) struct Verdict {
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

fn quoted(path: &Path) -> String {
    whole_command_line(&[path.display().to_string()])
}

fn listed(names: &[&str], conjunction: &str) -> String {
    match names {
        [first @ .., last] if !first.is_empty() => {
            format!("{} {conjunction} {last}", first.join(", "))
        }
        _ => names.concat(),
    }
}

impl<'a> Tuning<'a> {
    /// The generated allocator's name in results.
    pub const GENERATED: &'static str = "generated";

    /// With no reasons or groups, and measured on its training input.
    pub fn new(
        benchmark: &'a Benchmark,
        compared: &'a Compared,
        design: &'a Design,
        folder: &'a Path,
    ) -> Self {
        Self { benchmark, compared, design, folder, reasons: &[], layout: None, is_held_out: false }
    }

    /// The end of the output of `tune`.
    pub fn verdict_text(&self) -> String {
        let verdict = self.verdict();
        let mut text = printable(&verdict.headline) + "\n";
        text.extend(verdict.findings.iter().map(|finding| format!("- {}\n", printable(finding))));
        text.extend(verdict.instructions().map(|(what, line)| format!("{what}\n    {line}\n")));
        text
    }

    pub(crate) fn verdict(&self) -> Verdict {
        let (results, current) = (&self.benchmark.results, &self.benchmark.results[0]);
        let goal = self.design.goal;
        let (winner, rounds_to_settle) = match self
            .benchmark
            .decide(goal, |it| self.keeps_to_limit(it).then(|| self.added_seconds(it)))
        {
            Decision::Change(winner) => (Some(winner), None),
            Decision::Keep => (None, None),
            Decision::Inconclusive { rounds } => (None, Some(rounds)),
        };
        let generated = results.iter().find(|outcome| outcome.allocator == Self::GENERATED);
        let winning_peer = winner.filter(|winner| winner.allocator != Self::GENERATED);
        let peer = winning_peer.or_else(|| self.benchmark.best_but(goal, Self::GENERATED));

        let output_check = self.benchmark.output_check;
        let pairs = [
            (winning_peer, Some(current), ""),
            (generated, Some(current), ""),
            (generated, peer, "the best peer, "),
        ];
        let mut findings: Vec<String> = (pairs.into_iter())
            .filter_map(|(ours, theirs, role)| self.contrast(ours?, theirs?, role))
            .chain(rounds_to_settle.map(remedy))
            .chain(
                (output_check != OutputCheck::Exact).then(|| output_remark(self.benchmark).into()),
            )
            .chain(self.in_replay())
            .collect();
        findings.extend(self.caveats());
        let has_no_rival = results[1..].iter().all(|outcome| outcome.flag.is_some());
        let headline = match (winner, winning_peer, &current.flag) {
            (_, _, Some(flag)) => {
                format!("No verdict: the program is unsteady on its own allocator, where {flag}.")
            }
            _ if has_no_rival => {
                format!("No verdict: no other allocator could be raced against {}.", label(current))
            }
            _ if rounds_to_settle.is_some() => {
                format!("Inconclusive: {}.", why_open(self.benchmark))
            }
            (None, ..) => format!(
                "Keep the allocator that you have: none is shown to beat {}.",
                label(current)
            ),
            (_, Some(peer), _) => format!("Use {}.", peer.allocator),
            _ => "Use the generated allocator.".into(),
        };
        let offered = winner.or(generated.filter(|it| it.flag.is_none()));
        let (run_line, build_line) = offered.map_or((None, None), |it| self.lines_for(it));
        if offered.is_some() && run_line.is_none() {
            findings.push("LD_PRELOAD cannot name a path with a space, colon or $, so move the library before you preload it.".into());
        }
        Verdict {
            allocator: winner.unwrap_or(current).allocator.clone(),
            is_a_change: winner.is_some(),
            is_inconclusive: rounds_to_settle.is_some() || current.flag.is_some() || has_no_rival,
            rounds_to_settle,
            output_check,
            best_peer: peer.map(|peer| peer.allocator.clone()),
            headline,
            findings,
            run_line,
            build_line,
        }
    }

    /// To run on it as it was measured, and to link it in.
    fn lines_for(&self, winner: &Outcome) -> (Option<String>, Option<String>) {
        let is_generated = winner.allocator == Self::GENERATED;
        let library = match (is_generated, &winner.malloc_from) {
            (false, Some(path)) => path.into(),
            _ => self.folder.join(LIBRARY_FILE),
        };
        // The loader's lists have no quoting, and expand a `$`.
        let is_nameable = !library.to_string_lossy().contains([' ', ':', '$']);
        let run = is_nameable.then(|| format!("LD_PRELOAD={}", quoted(&library)));
        let build = match (is_generated, library.parent()) {
            // Groups by return address would not survive a new link.
            (true, _) if !self.design.modules.is_empty() => None,
            (true, _) => {
                let source = quoted(&self.folder.join("heapsmith_alloc.c"));
                Some(format!("-O2 -x c {source} -x none -pthread"))
            }
            (false, Some(folder)) if is_nameable && !library.ends_with("libc.so.6") => {
                Some(format!(
                    "-Wl,--no-as-needed {} -Xlinker -rpath -Xlinker {}",
                    quoted(&library),
                    quoted(folder)
                ))
            }
            _ => None,
        };
        (run, build)
    }

    /// What its calls take beyond the current allocator's, in replay; 0 if either was not replayed.
    fn added_seconds(&self, outcome: &Outcome) -> f64 {
        let (trace, comparison) = self.compared;
        let ns = |outcome: &Outcome| {
            let name = outcome.same_as.as_ref().unwrap_or(&outcome.allocator);
            Some(
                comparison
                    .results
                    .iter()
                    .find(|it| it.allocator == *name)?
                    .latency_ns
                    .as_ref()?
                    .mean,
            )
        };
        let pair = ns(outcome).zip(ns(&self.benchmark.results[0]));
        pair.map_or(0.0, |(its, current)| (its - current) * trace.summary().calls() as f64 / 1e9)
    }

    /// A peer is held to `--max-heap` as the design was, in replay.
    fn keeps_to_limit(&self, outcome: &Outcome) -> bool {
        let limit = self.design.max_heap_bytes;
        let mut replays =
            self.compared.1.results.iter().filter(|it| it.allocator == outcome.allocator);
        limit == 0 || replays.all(|it| it.peak_footprint_bytes <= limit)
    }

    fn caveats(&self) -> impl Iterator<Item = String> {
        let results = &self.benchmark.results[1..];
        let flags = results
            .iter()
            .filter_map(|it| Some(format!("Do not use {}: {}.", label(it), it.flag.as_ref()?)));
        let too_large = results.iter().filter(|it| !self.keeps_to_limit(it));
        let too_large = too_large.map(|it| format!("{} is over --max-heap in replay.", label(it)));
        let others = [
            (self.design.hardened, "The generated allocator is hardened, and the others are not."),
            (
                !self.is_held_out,
                "It was measured on the input that it was made from. For a fair test, give --train a trace of another.",
            ),
        ];
        flags.chain(too_large).chain(others.into_iter().filter(|it| it.0).map(|it| it.1.into()))
    }

    fn contrast(&self, ours: &Outcome, theirs: &Outcome, role: &str) -> Option<String> {
        let (mut clear, mut level, mut open) = (Vec::new(), Vec::new(), Vec::new());
        for figure in self.benchmark.figures() {
            let found = self.benchmark.difference(ours, theirs, figure)?;
            let name = figure_name(self.benchmark, figure);
            match found.change {
                _ if found.is_inconclusive => open.push(name),
                Change::NoMeasurableDifference => level.push(name),
                Change::Better => clear.push(format!("{name} {}", change_text(found))),
                Change::Worse => clear.push(format!("{name} {}, a loss", change_text(found))),
            }
        }
        for (what, names, conjunction) in
            [(NO_DIFFERENCE, level, "or"), (INCONCLUSIVE, open, "and")]
        {
            clear.extend(
                (!names.is_empty()).then(|| format!("{what} in {}", listed(&names, conjunction))),
            );
        }
        Some(format!("{} against {role}{}: {}.", label(ours), label(theirs), clear.join("; ")))
    }

    fn in_replay(&self) -> Option<String> {
        let complete = || self.compared.1.results.iter().filter(|it| it.failure.is_none());
        let ours = complete().find(|it| it.allocator == Self::GENERATED)?;
        let others = || complete().filter(|it| it.allocator != Self::GENERATED);
        let time = |it: &AllocatorResult| {
            Some(it.latency_ns.as_ref()?.mean).filter(|_| it.basis == Basis::Measured)
        };
        let timed = others().filter_map(|it| Some((it, time(it)?)));
        let (fastest, its_time) = timed.min_by(|one, other| one.1.total_cmp(&other.1))?;
        let smallest = others().min_by_key(|it| it.peak_footprint_bytes)?;
        Some(format!(
            "In replay, a generated call takes {:.1} ns, against {its_time:.1} for the fastest other, {}. \
             Its heap is {}, against {} for the smallest other, {}{}.",
            time(ours)?,
            fastest.allocator,
            bytes(ours.peak_footprint_bytes),
            bytes(smallest.peak_footprint_bytes),
            smallest.allocator,
            if smallest.basis == Basis::Simulated { " (simulated)" } else { "" }
        ))
    }
}

impl Verdict {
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
