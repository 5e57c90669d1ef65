//! Chooses an allocator by each criterion.
//!
//! Measured and simulated times cannot be set side by side, so real allocators and models each get
//! their own choices. An allocator is chosen only if it would lead in another run too.

use heapsmith_choice::{Spread, weighed_bytes};
use heapsmith_trace::Summary;
use serde::Serialize;

use crate::{AllocatorResult, Basis, Comparison};

/// What an allocator is recommended for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names say it")]
pub enum Criterion {
    Speed,
    TailLatency,
    Memory,
    StartUp,
    MaxHeap,
}

/// A figure of which less is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Measure {
    MeanNs,
    EstimatedCycles,
    TailNs,
    NeededBytes,
    /// The peak and the mean together.
    WeighedBytes,
    StartUpNs,
}

/// Why a recommendation is what it is.
#[derive(Clone, Copy, Debug)]
pub enum Grounds<'a> {
    /// The leaders are the best by this measure. If there is only one, this is the next best.
    Best(Measure, Option<&'a AllocatorResult>),
    /// The leaders are the best by this measure, of so many that keep to the limit.
    BestWithinLimit(Measure, usize),
    /// Whether the one leader keeps to the limit is within the noise.
    MayNotFit,
    /// None keeps to the limit. This one is the nearest.
    NoneFits(Option<&'a AllocatorResult>),
}

/// The choice by one criterion, among the real allocators or among the models.
#[derive(Clone, Debug)]
pub struct Recommendation<'a> {
    /// What it is for.
    pub criterion: Criterion,
    /// Which of the two kinds it is among.
    pub basis: Basis,
    /// Those that another run could choose, in the order given.
    pub leaders: Vec<&'a AllocatorResult>,
    /// Why.
    pub grounds: Grounds<'a>,
}

impl<'a> Recommendation<'a> {
    /// None if none keeps to the limit, or if another run could choose otherwise.
    pub fn choice(&self) -> Option<&'a AllocatorResult> {
        match (&self.leaders[..], self.grounds) {
            (&[only], Grounds::Best(..) | Grounds::BestWithinLimit(..)) => Some(only),
            _ => None,
        }
    }
}

impl AllocatorResult {
    /// With the program's own mappings, whoever serves them.
    pub fn needed_bytes(&self) -> u64 {
        self.smallest_heap_bytes.unwrap_or(self.peak_footprint_bytes) + self.unserved_mapping_bytes
    }

    /// The mean of that.
    pub fn mean_needed_bytes(&self) -> u64 {
        self.mean_footprint_bytes + self.unserved_mapping_bytes
    }

    fn memory_spread(&self) -> Spread {
        Spread::around(self.needed_bytes() as f64, self.footprint_noise_bytes as f64)
    }
}

type Finding<'a> = (Vec<&'a AllocatorResult>, Grounds<'a>);

impl Measure {
    /// None if it was not taken, or is finer than the clock.
    pub fn figure(self, result: &AllocatorResult) -> Option<f64> {
        match self {
            Self::MeanNs => Some(result.latency_ns.as_ref()?.mean),
            Self::EstimatedCycles => Some(result.machines.first()?.estimated_cycles? as f64),
            Self::TailNs => result.latency_ns.as_ref()?.p99_9,
            Self::NeededBytes => Some(result.needed_bytes() as f64),
            Self::WeighedBytes => {
                Some(weighed_bytes(result.needed_bytes() as f64, result.mean_needed_bytes() as f64))
            }
            Self::StartUpNs => result.start_up_ns,
        }
    }

    fn spread(self, result: &AllocatorResult) -> Option<Spread> {
        match self {
            Self::MeanNs => Some(result.latency_ns.as_ref()?.mean_spread()),
            Self::EstimatedCycles => {
                self.figure(result).and(result.machines.first()?.cycles_spread)
            }
            Self::TailNs => Some(result.latency_ns.as_ref()?.tail_spread()),
            Self::NeededBytes => Some(result.memory_spread()),
            Self::WeighedBytes => {
                Some(Spread::around(self.figure(result)?, result.footprint_noise_bytes as f64))
            }
            Self::StartUpNs => result.start_up_spread,
        }
    }

    fn best<'a>(self, results: &[&'a AllocatorResult]) -> Option<Finding<'a>> {
        let (mut measured, spreads): (Vec<_>, Vec<_>) =
            results.iter().filter_map(|&result| Some((result, self.spread(result)?))).unzip();
        let leaders: Vec<_> = Spread::leaders(&spreads).iter().map(|&it| measured[it]).collect();
        let figure = |result| self.figure(result).unwrap_or(0.0);
        measured.sort_by(|one, other| figure(one).total_cmp(&figure(other)));
        (!leaders.is_empty()).then(|| (leaders, Grounds::Best(self, measured.get(1).copied())))
    }
}

fn within_limit<'a>(
    results: &[&'a AllocatorResult],
    speed: Measure,
    limit_bytes: u64,
) -> Option<Finding<'a>> {
    let limit = Spread::exactly(limit_bytes as f64);
    let (fitting, others): (Vec<&AllocatorResult>, Vec<_>) = results.iter().partition(|result| {
        !limit.is_below(result.memory_spread()) && result.completes_at_max_heap != Some(false)
    });
    if fitting.is_empty() {
        let nearest = others.into_iter().min_by_key(|result| result.needed_bytes());
        return Some((Vec::new(), Grounds::NoneFits(nearest)));
    }
    let by = |measure: Measure| Some((measure.best(&fitting)?.0, measure));
    let (leaders, measure) = by(speed).or_else(|| by(Measure::NeededBytes))?;
    let grounds = match leaders[..] {
        [only] if only.memory_spread().high > limit.high => Grounds::MayNotFit,
        _ => Grounds::BestWithinLimit(measure, fitting.len()),
    };
    Some((leaders, grounds))
}

impl Comparison {
    /// `summary` is that of the trace. A criterion whose figure was not taken has none.
    pub fn recommendations(&self, summary: &Summary) -> Vec<Recommendation<'_>> {
        let has_heap = summary.calls() > 0 || summary.peak_mapped_bytes > 0;
        let is_present =
            |&basis: &Basis| has_heap && self.results.iter().any(|it| it.basis == basis);
        let bases = [Basis::Measured, Basis::Simulated].into_iter().filter(is_present);
        bases.flat_map(|basis| self.recommend_among(basis, summary)).collect()
    }

    pub(super) fn recommend_among(
        &self,
        basis: Basis,
        summary: &Summary,
    ) -> Vec<Recommendation<'_>> {
        let complete = self.results.iter().filter(|it| it.basis == basis && it.failure.is_none());
        // One that never frees would win on a trace, and fail in any longer run.
        let has_choice = complete.clone().any(|result| result.frees);
        let results: Vec<_> = complete.filter(|result| result.frees || !has_choice).collect();
        let speed = if summary.accesses > 0 { Measure::EstimatedCycles } else { Measure::MeanNs };
        // A model's heap is its own for good, so only its size counts.
        let memory =
            if basis == Basis::Measured { Measure::WeighedBytes } else { Measure::NeededBytes };
        let limited = self.max_heap_bytes.and_then(|limit| within_limit(&results, speed, limit));
        let findings = [
            (Criterion::Speed, speed.best(&results)),
            (Criterion::TailLatency, Measure::TailNs.best(&results)),
            (Criterion::Memory, memory.best(&results).filter(|_| !self.is_of_window)),
            (Criterion::StartUp, Measure::StartUpNs.best(&results)),
            (Criterion::MaxHeap, limited),
        ];
        (findings.into_iter())
            .filter_map(|(criterion, finding)| {
                finding.map(|(leaders, grounds)| Recommendation {
                    criterion,
                    basis,
                    leaders,
                    grounds,
                })
            })
            .collect()
    }
}
