//! The recommendations of a comparison, in words.

use heapsmith_simulator::{
    AllocatorResult, Basis, Comparison, Criterion, Grounds, Measure, Recommendation, RunTime,
};
use heapsmith_trace::Summary;

use crate::format::text::listed;
use crate::format::units::{bytes, count, duration};

fn label(criterion: Criterion) -> &'static str {
    match criterion {
        Criterion::Speed => "speed",
        Criterion::TailLatency => "tail latency",
        Criterion::Memory => "memory",
        Criterion::StartUp => "start-up",
        Criterion::MaxHeap => "within the limit",
    }
}

fn figure_text(measure: Measure, result: &AllocatorResult) -> String {
    measure.figure(result).map_or("a step of the clock".into(), |figure| match measure {
        Measure::MeanNs => format!("{figure:.1} ns"),
        Measure::EstimatedCycles => count(figure as u64),
        Measure::TailNs | Measure::StartUpNs => duration(figure),
        Measure::NeededBytes => bytes(figure as u64),
        Measure::WeighedBytes => {
            let [peak, mean] = [result.needed_bytes(), result.mean_needed_bytes()].map(bytes);
            format!("{peak} at the peak and {mean} on average")
        }
    })
}

fn lead_text(measure: Measure, best: &AllocatorResult, next: Option<&AllocatorResult>) -> String {
    let figure = figure_text(measure, best);
    let claim = match measure {
        Measure::MeanNs => format!("Its calls take {figure} on average"),
        Measure::EstimatedCycles => {
            let time = best.machines.first().and_then(|on| on.run_time.as_ref());
            match time.filter(|time| time.differs()) {
                Some(RunTime { baseline, ratio, low, high, .. }) if *ratio < 1.0 => {
                    let [saved, least, most] = [ratio, high, low].map(|it| 100.0 * (1.0 - it));
                    return format!(
                        "The program takes an estimated {saved:.0} % less time than on {baseline} ({least:.0} to {most:.0} %)"
                    );
                }
                _ => format!("The whole run takes an estimated {figure} cycles"),
            }
        }
        Measure::TailNs => format!("99.9 % of its calls end within {figure}"),
        Measure::NeededBytes | Measure::WeighedBytes => format!("It needs {figure}"),
        Measure::StartUpNs => format!("It has served its first call after {figure}"),
    };
    match next.map(|next| (&next.allocator, figure_text(measure, next))) {
        None => format!("{claim}, and there is no other to choose"),
        Some((name, other)) if other == figure => format!("{claim}, much the same as for {name}"),
        Some((name, other)) => format!("{claim}, against {other} for {name}"),
    }
}

pub(crate) fn leader_names<'a>(found: &Recommendation<'a>) -> Vec<&'a str> {
    found.leaders.iter().map(|result| result.allocator.as_str()).collect()
}

/// Why it is so, in a sentence.
pub(crate) fn reason(found: &Recommendation, summary: &Summary, comparison: &Comparison) -> String {
    let limit = bytes(comparison.max_heap_bytes.unwrap_or(0));
    let names = listed(&leader_names(found), "and");
    let needed = |result: &AllocatorResult| bytes(result.needed_bytes());
    let quality = |measure| if measure == Measure::NeededBytes { "smallest" } else { "fastest" };
    let text = match (found.grounds, found.choice()) {
        (Grounds::Best(measure, next), Some(best)) => lead_text(measure, best, next),
        (Grounds::Best(Measure::EstimatedCycles, _), None) => {
            format!("No choice: the estimates for {names} cannot be told apart")
        }
        (Grounds::Best(..), None) => format!("No choice: noise does not separate {names}"),
        (Grounds::BestWithinLimit(_, 1), Some(best)) => {
            format!("It alone fits in {limit}, and needs {}", needed(best))
        }
        (Grounds::BestWithinLimit(measure, fitting), Some(best)) => format!(
            "It is the {} of the {fitting} that fit in {limit}, and needs {}",
            quality(measure),
            needed(best)
        ),
        (Grounds::BestWithinLimit(measure, _), None) => {
            format!(
                "No choice: noise does not separate {names} as the {} in {limit}",
                quality(measure)
            )
        }
        (Grounds::MayNotFit, _) => format!(
            "No choice: whether {names} fits in {limit} is within the noise; it needed {}",
            needed(found.leaders[0])
        ),
        (Grounds::NoneFits(None), _) => "None completed the trace".into(),
        (Grounds::NoneFits(Some(nearest)), _) => {
            let (name, needed) = (&nearest.allocator, needed(nearest));
            match nearest.completes_at_max_heap {
                Some(_) => {
                    format!("{name} completes in {needed}, but happens to fail in just {limit}")
                }
                None => format!("None fits in {limit}: the smallest, {name}, needs {needed}"),
            }
        }
    };
    let counts_mappings = summary.peak_mapped_bytes > 0
        && matches!(found.criterion, Criterion::Memory | Criterion::MaxHeap);
    text + if counts_mappings { ", with the program's own mappings." } else { "." }
}

pub(crate) fn recommendation_line(
    found: &Recommendation,
    summary: &Summary,
    comparison: &Comparison,
) -> (&'static str, String) {
    let choice = found.choice().map(|it| format!("{}. ", it.allocator)).unwrap_or_default();
    (label(found.criterion), choice + &reason(found, summary, comparison))
}

/// Under a heading for each basis, a label and a sentence for each criterion.
pub(crate) fn recommendation_lines(
    summary: &Summary,
    comparison: &Comparison,
) -> Vec<(&'static str, Vec<(&'static str, String)>)> {
    let all = comparison.recommendations(summary);
    (all.chunk_by(|first, second| first.basis == second.basis))
        .map(|choices| {
            let heading = match choices[0].basis {
                Basis::Measured => "Recommended among real allocators (measured)",
                Basis::Simulated => "Recommended among models (simulated)",
            };
            (
                heading,
                choices
                    .iter()
                    .map(|found| recommendation_line(found, summary, comparison))
                    .collect(),
            )
        })
        .collect()
}
