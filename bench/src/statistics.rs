//! Confidence intervals.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

const RISK: f64 = 0.05;
/// Student's t is exact only for normal noise, so half of the risk is held in reserve for other shapes.
const SHARED_RISK: f64 = RISK / 2.0;

/// A geometric mean with its confidence interval, by Student's t on the logarithms.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Estimate {
    /// The geometric mean.
    pub mean: f64,
    /// The interval's lower end.
    pub low: f64,
    /// Its upper end.
    pub high: f64,
}

impl Estimate {
    /// Of positive samples, with 95 % confidence. None if there are fewer than two.
    pub fn of(samples: &[f64]) -> Option<Self> {
        Some(Self::with_reach(samples, reach(samples.len(), RISK)?))
    }

    /// The same for the ratios of samples that are paired by round.
    pub fn of_ratios(ours: &[f64], theirs: &[f64]) -> Option<Self> {
        Self::of(&ratios(ours, theirs))
    }

    fn with_reach(samples: &[f64], reach: f64) -> Self {
        let logs: Vec<f64> = samples.iter().map(|sample| sample.ln()).collect();
        let (mean, margin) = (logs.iter().mean(), reach * logs.iter().std_dev());
        Self { mean: mean.exp(), low: (mean - margin).exp(), high: (mean + margin).exp() }
    }

    /// Half of the interval's width, in logarithms.
    pub(crate) fn margin(self) -> f64 {
        (self.high / self.mean).ln()
    }
}

fn ratios(ours: &[f64], theirs: &[f64]) -> Vec<f64> {
    ours.iter().zip(theirs).map(|(ours, theirs)| ours / theirs).collect()
}

/// How many of the samples' standard deviations an interval reaches to each side.
fn reach(samples: usize, risk: f64) -> Option<f64> {
    let count = samples as f64;
    Some(StudentsT::new(0.0, 1.0, count - 1.0).ok()?.inverse_cdf(1.0 - risk / 2.0) / count.sqrt())
}

/// The rounds that it takes to claim a change, however large, as one of so many `comparisons`.
///
/// A figure may jump between two levels, as with a coarse clock or a busy neighbour. Then one of two
/// equal allocators is high and the other low in all of n rounds with a chance of 2 / 4^n, and that
/// looks just like a real change without noise.
pub(crate) fn least_rounds(comparisons: usize) -> usize {
    (2.0 * comparisons.max(1) as f64 / SHARED_RISK).log(4.0).ceil() as usize
}

/// Gives intervals of ratios that all hold together with 95 % confidence, by Bonferroni's correction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Comparisons {
    count: usize,
    rounds: usize,
    reach: f64,
}

impl Comparisons {
    /// `count` must include every comparison that could be picked once the figures are known.
    pub fn new(count: usize, rounds: usize) -> Self {
        let reach = reach(rounds, SHARED_RISK / count.max(1) as f64).expect("there are two rounds");
        Self { count, rounds, reach }
    }

    /// Of samples that are paired by round, as far as both ran.
    pub fn ratio(self, ours: &[f64], theirs: &[f64]) -> Estimate {
        let ratios = ratios(ours, theirs);
        let own =
            if ratios.len() < self.rounds { Self::new(self.count, ratios.len()) } else { self };
        Estimate::with_reach(&ratios, own.reach)
    }

    pub fn least_rounds(self) -> usize {
        least_rounds(self.count)
    }

    /// About how many rounds would narrow the margin of an interval to the one wanted.
    pub fn rounds_to_narrow(self, margin: f64, wanted: f64) -> usize {
        let round_numbers =
            (0..6).flat_map(|power| [6, 8, 10, 15, 20, 30, 40].map(|it| it * 10_usize.pow(power)));
        let mut more = round_numbers.filter(|&it| it > self.rounds && it >= self.least_rounds());
        let is_enough =
            |&it: &usize| margin * Self::new(self.count, it).reach <= wanted * self.reach;
        more.clone().find(is_enough).or(more.next_back()).unwrap_or(self.rounds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_that_of_the_tables() {
        // The logarithms have mean 2 and deviation 1, and t for two degrees of freedom is 4.303.
        let samples = [1.0, 2.0, 3.0].map(f64::exp);
        let found = Estimate::of(&samples).unwrap();
        assert!((found.mean.ln() - 2.0).abs() < 1e-9);
        assert!((found.margin() - 4.303 / 3f64.sqrt()).abs() < 1e-3);
        assert_eq!(Estimate::of(&[1.0]), None);
        // Five comparisons have a risk of 0.005 each, for which t is 14.089.
        let one_of_five = Comparisons::new(5, 3).ratio(&samples, &[1.0; 3]);
        assert!((one_of_five.margin() - 14.089 / 3f64.sqrt()).abs() < 1e-3);
    }
}
