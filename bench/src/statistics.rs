//! Confidence intervals.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

const RISK: f64 = 0.05;

/// A geometric mean with its 95 % confidence interval, by Student's t on the logarithms.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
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
    /// Of positive samples. None if there are fewer than two.
    pub fn of(samples: &[f64]) -> Option<Self> {
        Self::with_risk(samples, RISK)
    }

    /// Of the ratios of paired samples. By Bonferroni's correction, so many `comparisons` all hold
    /// together with 95 % confidence.
    pub fn of_ratio(ours: &[f64], theirs: &[f64], comparisons: usize) -> Option<Self> {
        let ratios: Vec<f64> =
            ours.iter().zip(theirs).map(|(ours, theirs)| ours / theirs).collect();
        Self::with_risk(&ratios, RISK / comparisons.max(1) as f64)
    }

    fn with_risk(samples: &[f64], risk: f64) -> Option<Self> {
        let (logs, count) = (|| samples.iter().map(|sample| sample.ln()), samples.len() as f64);
        let t = StudentsT::new(0.0, 1.0, count - 1.0).ok()?.inverse_cdf(1.0 - risk / 2.0);
        let (mean, margin) = (logs().mean(), t * logs().std_dev() / count.sqrt());
        Some(Self { mean: mean.exp(), low: (mean - margin).exp(), high: (mean + margin).exp() })
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn the_interval_is_that_of_the_tables() {
        // The logarithms have mean 2 and deviation 1, and t for two degrees of freedom is 4.303.
        let found = Estimate::of(&[1.0, 2.0, 3.0].map(f64::exp)).unwrap();
        assert!((found.mean.ln() - 2.0).abs() < 1e-9);
        assert!((found.high.ln() - 2.0 - 4.303 / 3f64.sqrt()).abs() < 1e-3);
        assert_eq!(Estimate::of(&[1.0]), None);
    }

    #[test]
    fn noise_seldom_passes_for_a_difference_among_many_allocators() {
        let mut random = StdRng::seed_from_u64(1);
        let mut noise = || [(); 6].map(|()| 1.0 + random.random::<f64>().powi(3));
        let mut is_fooled = || {
            let baseline = noise();
            let mut ratios = (0..5).map(|_| Estimate::of_ratio(&noise(), &baseline, 5).unwrap());
            ratios.any(|ratio| ratio.low > 1.0 || ratio.high < 1.0)
        };
        let fooled = (0..1000).filter(|_| is_fooled()).count();
        assert!((10..=60).contains(&fooled), "{fooled}");
    }
}
