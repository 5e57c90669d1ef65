//! Chooses an allocator for each goal, and says why.
//!
//! Measured and simulated times cannot be set side by side, so real allocators and models each get
//! their own choices. An allocator is chosen only if it would lead in another run too.

use heapsmith_choice::Spread;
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
    /// Absent if none keeps to the limit, or if another run could choose otherwise.
    pub allocator: Option<&'a str>,
    /// In that last case, those that could be chosen, in the order given.
    pub tied: Vec<&'a str>,
    pub reason: String,
}

/// Those that could be the best, whether that is a choice, and a sentence without its full stop.
struct Choice<'a> {
    leaders: Vec<&'a AllocatorResult>,
    is_clear: bool,
    reason: String,
}

/// A figure, unless it is finer than the clock, and what another run could give.
type Reading = (Option<f64>, Spread);

/// A figure of which less is better.
#[derive(Clone, Copy)]
struct Measure {
    of: fn(&AllocatorResult) -> Option<Reading>,
    show: fn(f64) -> String,
    /// With `{}` for the figure.
    claim: &'static str,
}

const MEAN: Measure = Measure {
    of: |result| result.latency_ns.as_ref().map(|it| (Some(it.mean), it.mean_spread())),
    show: |ns| format!("{ns:.1} ns"),
    claim: "Its calls take {} on average",
};
const CYCLES: Measure = Measure {
    of: |result| {
        let on = result.machines.first()?;
        Some((Some(on.estimated_cycles? as f64), on.cycles_spread?))
    },
    show: |cycles| count(cycles as u64),
    claim: "The whole run takes an estimated {} cycles",
};
const TAIL: Measure = Measure {
    of: |result| result.latency_ns.as_ref().map(|it| (it.p99_9, it.tail_spread())),
    show: duration,
    claim: "99.9 % of its calls end within {}",
};
const MEMORY: Measure = Measure {
    of: |result| Some((Some(needed_bytes(result) as f64), memory_spread(result))),
    show: |amount| bytes(amount as u64),
    claim: "It needs {}",
};
const START_UP: Measure = Measure {
    of: |result| Some((result.start_up_ns, result.start_up_spread?)),
    show: duration,
    claim: "It has served its first call after {}",
};

/// With the program's own mappings, whoever serves them.
fn needed_bytes(result: &AllocatorResult) -> u64 {
    result.smallest_heap_bytes.unwrap_or(result.peak_footprint_bytes)
        + result.unserved_mapping_bytes
}

fn memory_spread(result: &AllocatorResult) -> Spread {
    Spread::around(needed_bytes(result) as f64, result.footprint_noise_bytes as f64)
}

/// As in "a, b and c".
fn listed(results: &[&AllocatorResult]) -> String {
    let mut names: Vec<&str> = results.iter().map(|result| result.allocator.as_str()).collect();
    let last = names.pop().unwrap_or_default();
    if names.is_empty() { last.into() } else { format!("{} and {last}", names.join(", ")) }
}

impl Measure {
    fn choose<'a>(self, results: &[&'a AllocatorResult]) -> Option<Choice<'a>> {
        let (mut ranked, spreads): (Vec<_>, Vec<Spread>) = (results.iter())
            .filter_map(|&result| {
                (self.of)(result).map(|(figure, spread)| ((result, figure), spread))
            })
            .unzip();
        let leaders: Vec<_> =
            Spread::leaders(&spreads).into_iter().map(|index| ranked[index].0).collect();
        if leaders.len() > 1 {
            let reason = format!("No choice: noise does not separate {}", listed(&leaders));
            return Some(Choice { leaders, is_clear: false, reason });
        }
        ranked.sort_by(|first, second| first.1.unwrap_or(0.0).total_cmp(&second.1.unwrap_or(0.0)));
        let show = |figure: Option<f64>| figure.map_or("a step of the clock".into(), self.show);
        let figure = show(ranked.first()?.1);
        let rival = match ranked.get(1) {
            None => ", and there is no other to choose".into(),
            Some(&(next, other)) if show(other) == figure => {
                format!(", much the same as for {}", next.allocator)
            }
            Some(&(next, other)) => format!(", against {} for {}", show(other), next.allocator),
        };
        Some(Choice { leaders, is_clear: true, reason: self.claim.replace("{}", &figure) + &rival })
    }
}

fn within_limit<'a>(
    results: &[&'a AllocatorResult],
    speed: Measure,
    limit_bytes: u64,
) -> Option<Choice<'a>> {
    let (fitting, others): (Vec<&AllocatorResult>, Vec<_>) = results.iter().partition(|result| {
        memory_spread(result).low <= limit_bytes as f64
            && result.completes_at_max_heap != Some(false)
    });
    let limit = bytes(limit_bytes);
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
        return Some(Choice { leaders: Vec::new(), is_clear: false, reason });
    }
    let by = |measure: Measure, quality| Some((measure.choose(&fitting)?.leaders, quality));
    let (leaders, quality) = by(speed, "fastest").or_else(|| by(MEMORY, "smallest"))?;
    let (best, number) = (leaders[0], fitting.len());
    let needed = bytes(needed_bytes(best));
    let (is_clear, reason) = if leaders.len() > 1 {
        let names = listed(&leaders);
        (false, format!("No choice: noise does not separate {names} as the {quality} in {limit}"))
    } else if memory_spread(best).high > limit_bytes as f64 {
        let name = &best.allocator;
        (
            false,
            format!(
                "No choice: whether {name} fits in {limit} is within the noise; it needed {needed}"
            ),
        )
    } else if number == 1 {
        (true, format!("It alone fits in {limit}, and needs {needed}"))
    } else {
        (
            true,
            format!("It is the {quality} of the {number} that fit in {limit}, and needs {needed}"),
        )
    };
    Some(Choice { leaders, is_clear, reason })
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
    let has_every_access = summary.accesses > 0 && summary.skipped_accesses == 0;
    let speed = if has_every_access { CYCLES } else { MEAN };
    let goals = [
        (Goal::Speed, speed),
        (Goal::TailLatency, TAIL),
        (Goal::Memory, MEMORY),
        (Goal::StartUp, START_UP),
    ];
    let free_choices =
        goals.into_iter().filter_map(|(goal, measure)| Some((goal, measure.choose(&results)?)));
    let limited = (comparison.max_heap_bytes)
        .and_then(|limit| Some((Goal::MaxHeap, within_limit(&results, speed, limit)?)));
    let has_mappings = summary.peak_mapped_bytes > 0;
    (free_choices.chain(limited))
        .map(|(goal, Choice { leaders, is_clear, reason })| {
            let counts_mappings = has_mappings && matches!(goal, Goal::Memory | Goal::MaxHeap);
            let end = if counts_mappings { ", with the program's own mappings." } else { "." };
            let mut tied: Vec<&str> = leaders.iter().map(|it| it.allocator.as_str()).collect();
            let allocator = tied.pop_if(|_| is_clear);
            Recommendation { goal, basis, allocator, tied, reason: reason + end }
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
