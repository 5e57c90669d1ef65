//! The cycle estimate as a change in the program's run time, with its error.
//!
//! The logarithm of a ratio may be off by [`LEAST_ERROR`] plus [`ERROR_SHARE`] of itself. Both were
//! set by real runs; see `docs/results/validation.md`.

use heapsmith_choice::Spread;
use serde::Serialize;

use crate::{AllocatorResult, Basis, Machine};

const LEAST_ERROR: f64 = 0.06;
const ERROR_SHARE: f64 = 0.35;
/// Below this, the interval includes no change at all.
const LEAST_DIFFERENCE: f64 = LEAST_ERROR / (1.0 - ERROR_SHARE);

/// A program's estimated run time on one allocator, over that on another.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RunTime {
    /// The other: the program's own allocator, or else the first real one that completed the trace.
    pub baseline: String,
    /// Below 1 is faster.
    pub ratio: f64,
    /// The interval that should hold the true ratio nine times in ten.
    pub low: f64,
    /// Its other end.
    pub high: f64,
}

impl RunTime {
    /// The ends of the interval for an estimated ratio.
    pub fn interval(ratio: f64) -> [f64; 2] {
        let error = LEAST_ERROR + ERROR_SHARE * ratio.ln().abs();
        [ratio / error.exp(), ratio * error.exp()]
    }

    /// Whether it can be told from the baseline's.
    pub fn differs(&self) -> bool {
        !(self.low..=self.high).contains(&1.0)
    }
}

/// Widens an allocator's cycles, so that two overlap just when they cannot be told apart.
pub(super) fn spread_of(cycles: Spread) -> Spread {
    let factor = (LEAST_DIFFERENCE / 2.0).exp();
    Spread { low: cycles.low / factor, high: cycles.high * factor }
}

/// For once each result has its cycles.
pub(crate) fn add_run_times(results: &mut [AllocatorResult], machines: &[&Machine]) {
    for index in (0..machines.len()).filter(|&it| machines[it].specification.overlap.is_some()) {
        let mut first = None;
        let mut real = Vec::from_iter(results.iter_mut().filter(|it| it.basis == Basis::Measured));
        real.sort_by_key(|result| !result.is_current);
        for result in real {
            let on = &mut result.machines[index];
            let Some((cycles, spread)) = on.estimated_cycles.zip(on.cycles_spread) else {
                continue;
            };
            let is_first = first.is_none();
            let (baseline, base_cycles, base_spread) =
                first.get_or_insert_with(|| (result.allocator.clone(), cycles, spread)).clone();
            let ratio = cycles as f64 / base_cycles as f64;
            let [mut low, mut high] = if is_first { [1.0; 2] } else { RunTime::interval(ratio) };
            // Too few timed rounds leave more doubt than the model does.
            if !is_first && !spread.is_below(base_spread) && !base_spread.is_below(spread) {
                (low, high) = (low.min(1.0), high.max(1.0));
            }
            on.run_time = Some(RunTime { baseline, ratio, low, high });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_recommendation_ties_just_those_whose_interval_includes_no_change() {
        let mut ties = 0;
        for ratio in (500..2000).map(|thousandths| f64::from(thousandths) / 1000.0) {
            let [low, high] = RunTime::interval(ratio);
            let is_tied =
                Spread::leaders(&[1.0, ratio].map(|it| spread_of(Spread::exactly(it)))).len() == 2;
            assert_eq!(is_tied, (low..=high).contains(&1.0), "{ratio}");
            ties += usize::from(is_tied);
        }
        assert!((50..200).contains(&ties), "{ties}");
    }
}
