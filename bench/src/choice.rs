//! Which allocator a benchmark speaks for.

use crate::{Benchmark, Change, Figure, Outcome};

/// A change must be worth this much, as a share of the time and memory that are weighed.
const LEAST_GAIN: f64 = 0.005;

/// Weighs allocators against a benchmark's baseline.
#[derive(Clone, Copy, Debug)]
pub struct Choice<'a> {
    benchmark: &'a Benchmark,
    memory_share: f64,
}

impl<'a> Choice<'a> {
    /// `memory_share`, from 0 to 1, is the weight of peak memory. The rest goes in halves to CPU time,
    /// and to the metric or else wall time.
    pub fn new(benchmark: &'a Benchmark, memory_share: f64) -> Self {
        Self { benchmark, memory_share }
    }

    /// With the `expected_loss` in seconds, it must be proven: a gain counts only if it is measurable,
    /// and a loss in any case.
    fn gain(self, outcome: &Outcome, expected_loss: Option<f64>) -> Option<f64> {
        let Self { benchmark, memory_share } = self;
        let speed = benchmark.speed_figure();
        let half = (1.0 - memory_share) / 2.0;
        let weighted = |(figure, weight): (Figure, f64)| {
            let found = benchmark.difference(outcome, &benchmark.results[0], figure)?;
            let gain = found.ratio.mean.ln() * if benchmark.is_cost(figure) { -1.0 } else { 1.0 };
            let seconds = benchmark.results[0].estimate(Figure::CpuTime)?.mean;
            let most = match expected_loss.filter(|_| found.change != Change::Better) {
                None => gain,
                Some(_) if figure == Figure::PeakMemory => 0.0,
                Some(loss) => -(loss.max(0.0) / seconds).ln_1p(),
            };
            Some(weight * gain.min(most))
        };
        let weights = [(speed, half), (Figure::CpuTime, half), (Figure::PeakMemory, memory_share)];
        weights.into_iter().map(weighted).sum()
    }

    fn best(self, gain: impl Fn(&Outcome) -> Option<f64>) -> Option<(&'a Outcome, f64)> {
        let gains = self.benchmark.results[1..].iter().filter_map(|it| Some((it, gain(it)?)));
        gains.max_by(|one, other| one.1.total_cmp(&other.1))
    }

    /// The one to change to. None if no change is shown to pay.
    ///
    /// `expected_loss` gives the seconds that other evidence says an allocator adds to a run, or None
    /// to rule it out. Without that, a little memory would pay for a loss that the noise hides.
    pub fn winner(self, expected_loss: impl Fn(&Outcome) -> Option<f64>) -> Option<&'a Outcome> {
        let best = self.best(|it| self.gain(it, Some(expected_loss(it)?)));
        best.filter(|&(_, gain)| gain >= LEAST_GAIN).map(|(outcome, _)| outcome)
    }

    /// The one that did best, by however little, other than the baseline and the one named.
    pub fn best_but(self, name: &str) -> Option<&'a Outcome> {
        self.best(|it| self.gain(it, None).filter(|_| it.allocator != name))
            .map(|(outcome, _)| outcome)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::OutputCheck;

    const NOISE: [f64; 5] = [0.7, 1.3, 1.0, 0.8, 1.25];

    fn outcome(name: &str, seconds: [f64; 5], bytes: f64) -> Outcome {
        let samples = [seconds.into(), seconds.into(), vec![bytes; 5], Vec::new()];
        Outcome { allocator: name.into(), same_as: None, malloc_from: None, flag: None, samples }
    }

    fn winner(memory_share: f64, others: &[&Outcome]) -> Option<String> {
        let baseline = outcome("current", [1.0; 5], 100.0);
        let benchmark = Benchmark {
            command: Vec::new(),
            client: None,
            metric: None,
            lower_metric_is_better: false,
            input_bytes: 0,
            rounds: 5,
            output_check: OutputCheck::Exact,
            results: [&[&baseline], others].concat().into_iter().cloned().collect(),
        };
        Choice::new(&benchmark, memory_share)
            .winner(|it| Some(if it.allocator == "slow in replay" { 0.1 } else { 0.0 }))
            .map(|it| it.allocator.clone())
    }

    #[test]
    fn only_a_measurable_gain_is_a_reason_to_change() {
        let lucky = outcome("lucky", NOISE.map(|noise| 0.9 * noise), 100.0);
        let slight = outcome("slight", [0.995; 5], 99.5);
        let wrong = Outcome { flag: Some("differs".into()), ..outcome("wrong", [0.1; 5], 10.0) };
        let risky = outcome("risky", NOISE.map(|noise| 1.2 * noise), 95.0);
        assert_eq!(winner(0.5, &[&lucky, &slight, &wrong, &risky]), None);

        let [smaller, slow] = ["smaller", "slow in replay"].map(|name| outcome(name, NOISE, 97.0));
        assert_eq!(
            (winner(0.5, &[&smaller]), winner(0.5, &[&slow])),
            (Some("smaller".into()), None)
        );

        let (fast, small) = (outcome("fast", [0.8; 5], 130.0), outcome("small", [1.1; 5], 80.0));
        let chosen = [0.1, 0.9].map(|share| winner(share, &[&lucky, &fast, &small]).unwrap());
        assert_eq!(chosen, ["fast", "small"]);
    }
}
