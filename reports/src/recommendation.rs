//! Chooses an allocator for each goal, and says why.
//!
//! Measured and simulated times cannot be set side by side, so real allocators and models each get
//! their own choices.

use heapsmith_simulator::{AllocatorResult, Basis, Comparison};
use heapsmith_trace::Summary;
use serde::Serialize;

use crate::units::{bytes, count, duration};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Goal {
    Speed,
    TailLatency,
    Memory,
    StartUp,
    MaxHeap,
}

impl Goal {
    pub fn label(self) -> &'static str {
        match self {
            Self::Speed => "speed",
            Self::TailLatency => "tail latency",
            Self::Memory => "memory",
            Self::StartUp => "start-up",
            Self::MaxHeap => "within the limit",
        }
    }
}

#[derive(Serialize)]
pub(crate) struct Recommendation<'a> {
    pub goal: Goal,
    pub basis: Basis,
    /// Absent if none keeps to the limit.
    pub allocator: Option<&'a str>,
    pub reason: String,
}

/// A figure of which less is better.
#[derive(Clone, Copy)]
struct Measure {
    of: fn(&AllocatorResult) -> Option<f64>,
    show: fn(f64) -> String,
    /// With `{}` for the figure.
    claim: &'static str,
    /// Whether timed rounds tell how sure a ranking by it is.
    has_rounds: bool,
}

const MEAN: Measure = Measure {
    of: |result| Some(result.latency_ns.as_ref()?.mean),
    show: |ns| format!("{ns:.1} ns"),
    claim: "Its calls take {} on average",
    has_rounds: true,
};
const CYCLES: Measure = Measure {
    of: |result| Some(result.machines.first()?.estimated_cycles? as f64),
    show: |cycles| count(cycles as u64),
    claim: "The whole run takes an estimated {} cycles",
    has_rounds: false,
};
const TAIL: Measure = Measure {
    of: |result| Some(result.latency_ns.as_ref()?.p99_9),
    show: duration,
    claim: "99.9 % of its calls end within {}",
    has_rounds: false,
};
const MEMORY: Measure = Measure {
    of: |result| Some(needed_bytes(result) as f64),
    show: |amount| bytes(amount as u64),
    claim: "It needs {}",
    has_rounds: false,
};
const START_UP: Measure = Measure {
    of: |result| result.start_up_ns,
    show: duration,
    claim: "It has served its first call after {}",
    has_rounds: false,
};

/// With the program's own mappings, whoever serves them.
fn needed_bytes(result: &AllocatorResult) -> u64 {
    result.smallest_heap_bytes.unwrap_or(result.peak_footprint_bytes)
        + result.unserved_mapping_bytes
}

fn lost_a_round(best: &AllocatorResult, next: &AllocatorResult) -> bool {
    let (Some(best), Some(next)) = (&best.latency_ns, &next.latency_ns) else { return false };
    best.round_means.iter().zip(&next.round_means).any(|(best, next)| best > next)
}

impl Measure {
    /// The best, and a sentence without its full stop.
    fn choose<'a>(self, results: &[&'a AllocatorResult]) -> Option<(&'a AllocatorResult, String)> {
        let mut ranked: Vec<_> =
            results.iter().filter_map(|&result| Some((result, (self.of)(result)?))).collect();
        ranked.sort_by(|(_, first), (_, second)| first.total_cmp(second));
        let &(best, figure) = ranked.first()?;
        let rival = match ranked.get(1) {
            None => ", and there is no other to choose".into(),
            Some(&(next, other)) if (self.show)(other) == (self.show)(figure) => {
                format!(", much the same as for {}", next.allocator)
            }
            Some(&(next, other)) => {
                let doubt = if self.has_rounds && lost_a_round(best, next) {
                    ", which is within the noise"
                } else {
                    ""
                };
                format!(", against {} for {}{doubt}", (self.show)(other), next.allocator)
            }
        };
        Some((best, self.claim.replace("{}", &(self.show)(figure)) + &rival))
    }
}

fn within_limit<'a>(
    results: &[&'a AllocatorResult],
    speed: Measure,
    limit: u64,
) -> Option<(Option<&'a AllocatorResult>, String)> {
    let (fitting, others): (Vec<&AllocatorResult>, Vec<_>) = results.iter().partition(|result| {
        needed_bytes(result) <= limit && result.completes_at_max_heap != Some(false)
    });
    let limit = bytes(limit);
    if fitting.is_empty() {
        let reason = match others.into_iter().min_by_key(|result| needed_bytes(result)) {
            None => "None completed the trace".into(),
            Some(nearest) if nearest.completes_at_max_heap.is_some() => {
                format!(
                    "{} completes in {}, but happens to fail in just {limit}",
                    nearest.allocator,
                    bytes(needed_bytes(nearest))
                )
            }
            Some(nearest) => format!(
                "None fits in {limit}: the smallest, {}, needs {}",
                nearest.allocator,
                bytes(needed_bytes(nearest))
            ),
        };
        return Some((None, reason));
    }
    let by = |measure: Measure, quality| Some((measure.choose(&fitting)?.0, quality));
    let (best, quality) = by(speed, "fastest").or_else(|| by(MEMORY, "smallest"))?;
    let needed = bytes(needed_bytes(best));
    Some((
        Some(best),
        match fitting.len() {
            1 => format!("It alone fits in {limit}, and needs {needed}"),
            number => format!(
                "It is the {quality} of the {number} that fit in {limit}, and needs {needed}"
            ),
        },
    ))
}

fn among<'a>(
    basis: Basis,
    summary: &Summary,
    comparison: &'a Comparison,
) -> Vec<Recommendation<'a>> {
    let complete = comparison
        .results
        .iter()
        .filter(|result| result.basis == basis && result.failure.is_none());
    // One that never frees would win on a trace, and fail in any longer run.
    let has_choice = complete.clone().any(|result| result.frees);
    let results: Vec<&AllocatorResult> =
        complete.filter(|result| result.frees || !has_choice).collect();
    let speed = if summary.accesses > 0 { CYCLES } else { MEAN };
    let goals = [
        (Goal::Speed, speed),
        (Goal::TailLatency, TAIL),
        (Goal::Memory, MEMORY),
        (Goal::StartUp, START_UP),
    ];
    let free_choices = goals.into_iter().filter_map(|(goal, measure)| {
        measure.choose(&results).map(|(best, reason)| (goal, Some(best), reason))
    });
    let limited =
        (comparison.max_heap_bytes.and_then(|limit| within_limit(&results, speed, limit)))
            .map(|(best, reason)| (Goal::MaxHeap, best, reason));
    let has_mappings = summary.peak_mapped_bytes > 0;
    (free_choices.chain(limited))
        .map(|(goal, best, reason)| {
            let counts_mappings = has_mappings && matches!(goal, Goal::Memory | Goal::MaxHeap);
            let end = if counts_mappings { ", with the program's own mappings." } else { "." };
            Recommendation {
                goal,
                basis,
                allocator: best.map(|best| best.allocator.as_str()),
                reason: reason + end,
            }
        })
        .collect()
}

/// A goal whose figure was not taken has none.
pub(crate) fn recommendations<'a>(
    summary: &Summary,
    comparison: &'a Comparison,
) -> Vec<Recommendation<'a>> {
    let bases = [Basis::Measured, Basis::Simulated]
        .into_iter()
        .filter(|_| summary.calls() > 0 || summary.peak_mapped_bytes > 0);
    let bases =
        bases.filter(|&basis| comparison.results.iter().any(|result| result.basis == basis));
    bases.flat_map(|basis| among(basis, summary, comparison)).collect()
}

/// Under a heading for each basis, a label and a sentence for each goal.
pub(crate) fn recommendation_lines(
    summary: &Summary,
    comparison: &Comparison,
) -> Vec<(&'static str, Vec<(&'static str, String)>)> {
    let line = |choice: &Recommendation| match choice.allocator {
        Some(allocator) => (choice.goal.label(), format!("{allocator}. {}", choice.reason)),
        None => (choice.goal.label(), choice.reason.clone()),
    };
    (recommendations(summary, comparison).chunk_by(|first, second| first.basis == second.basis))
        .map(|choices| {
            let heading = match choices[0].basis {
                Basis::Measured => "Recommended among real allocators (measured)",
                Basis::Simulated => "Recommended among models (simulated)",
            };
            (heading, choices.iter().map(line).collect())
        })
        .collect()
}
