//! Which allocator a benchmark speaks for.

use statrs::statistics::Statistics;

use crate::{Benchmark, Change, Figure, NOTABLE_CHANGE, Outcome};

/// A change must be worth this much, as a share of the time and memory that are weighed.
const LEAST_GAIN: f64 = 0.005;

/// What a benchmark says to do.
#[derive(Clone, Copy, Debug)]
pub enum Decision<'a> {
    /// It is shown to gain, and noise cannot hide a notable loss.
    Change(&'a Outcome),
    /// None is shown to gain, and noise cannot hide a notable gain.
    Keep,
    /// Noise, or a lack of rounds, leaves it open.
    Inconclusive {
        /// About as many as would settle it.
        rounds: usize,
    },
}

/// Weighted sums of the logarithms of an allocator's ratios to the baseline. More is better.
#[derive(Default)]
struct Score {
    mean: f64,
    margin: f64,
    /// A gain counts here only if it is measurable, and a loss in any case.
    proven: f64,
}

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

    fn score(self, outcome: &Outcome, expected_loss: f64) -> Option<Score> {
        let Self { benchmark, memory_share } = self;
        let (baseline, half) = (&benchmark.results[0], (1.0 - memory_share) / 2.0);
        let speed = benchmark.speed_figure();
        let mut score = Score::default();
        for (figure, weight) in
            [(speed, half), (Figure::CpuTime, half), (Figure::PeakMemory, memory_share)]
        {
            let found = benchmark.difference(outcome, baseline, figure)?;
            let gain = found.ratio.mean.ln() * if benchmark.is_cost(figure) { -1.0 } else { 1.0 };
            let margin = found.ratio.margin();
            let most = match (found.change, figure) {
                (Change::Better, _) => gain,
                (_, Figure::PeakMemory) => 0.0,
                _ => {
                    let seconds = baseline.samples(Figure::CpuTime).mean();
                    // No more is charged than the noise could hide.
                    (-(expected_loss / seconds).max(0.0).ln_1p()).max(gain - margin).min(0.0)
                }
            };
            score.mean += weight * gain;
            score.margin += weight * margin;
            score.proven += weight * gain.min(most);
        }
        Some(score)
    }

    /// `expected_loss` gives the seconds that other evidence says an allocator adds to a run, or None
    /// to rule it out. Without that, a little memory would pay for a loss that the noise hides.
    pub fn decide(self, expected_loss: impl Fn(&Outcome) -> Option<f64>) -> Decision<'a> {
        let benchmark = self.benchmark;
        let scored = |it| Some((it, self.score(it, expected_loss(it)?)?));
        let scores: Vec<(&Outcome, Score)> =
            benchmark.results[1..].iter().filter_map(scored).collect();
        // What a notable change is worth in time or in memory, whichever weighs more.
        let weight = self.memory_share.max(1.0 - self.memory_share);
        let notable = weight * NOTABLE_CHANGE.ln_1p();

        let gaining = scores.iter().filter(|(_, it)| it.proven >= LEAST_GAIN);
        let safe = gaining.filter(|(_, it)| it.mean - it.margin > -notable);
        if let Some((winner, _)) = safe.max_by(|one, other| one.1.proven.total_cmp(&other.1.proven))
        {
            return Decision::Change(winner);
        }
        let lacks_rounds = benchmark.rounds < benchmark.least_rounds();
        let open = scores.iter().filter(|(_, it)| lacks_rounds || it.mean + it.margin >= notable);
        match open.map(|(_, it)| it.margin / weight).reduce(f64::max) {
            Some(margin) => Decision::Inconclusive { rounds: benchmark.rounds_to_narrow(margin) },
            None => Decision::Keep,
        }
    }

    /// The one that did best, by however little, other than the baseline and the one named.
    pub fn best_but(self, name: &str) -> Option<&'a Outcome> {
        let others = self.benchmark.results[1..].iter().filter(|it| it.allocator != name);
        let means = others.filter_map(|it| Some((it, self.score(it, 0.0)?.mean)));
        means.max_by(|one, other| one.1.total_cmp(&other.1)).map(|(outcome, _)| outcome)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simulated::{benchmark_of, outcome_of};

    /// Its times swing by the share `noise`. Over these rounds, the margin is about as large.
    fn outcome(name: &str, seconds: f64, noise: f64, bytes: f64) -> Outcome {
        let times: Vec<f64> =
            [noise, -noise].repeat(8).iter().map(|it| seconds * it.exp()).collect();
        outcome_of(name, [times.clone(), times, vec![bytes; 16], Vec::new()])
    }

    fn decision(memory_share: f64, others: &[&Outcome]) -> String {
        let baseline = outcome("current", 1.0, 0.0, 100.0);
        let benchmark =
            benchmark_of([&[&baseline], others].concat().into_iter().cloned().collect(), true);
        let loss = |it: &Outcome| Some(if it.allocator == "slow in replay" { 0.1 } else { 0.0 });
        match Choice::new(&benchmark, memory_share).decide(loss) {
            Decision::Change(winner) => winner.allocator.clone(),
            Decision::Keep => "keep".into(),
            Decision::Inconclusive { .. } => "inconclusive".into(),
        }
    }

    #[test]
    fn only_a_measurable_gain_is_a_reason_to_change() {
        let slight = outcome("slight", 0.995, 0.0, 99.5);
        let wrong = Outcome { flag: Some("differs".into()), ..outcome("wrong", 0.1, 0.0, 10.0) };
        let beaten = outcome("beaten", 2.0, 0.3, 95.0);
        assert_eq!(decision(0.5, &[&slight, &wrong, &beaten]), "keep");

        let (fast, small) = (outcome("fast", 0.8, 0.0, 130.0), outcome("small", 1.1, 0.0, 80.0));
        assert_eq!([0.1, 0.9].map(|share| decision(share, &[&fast, &small])), ["fast", "small"]);
    }

    #[test]
    fn noise_that_could_hide_a_gain_or_a_loss_leaves_it_open() {
        assert_eq!(decision(0.5, &[&outcome("lucky", 0.9, 0.3, 100.0)]), "inconclusive");
        assert_eq!(decision(0.5, &[&outcome("risky", 1.0, 1.0, 90.0)]), "inconclusive");
    }

    #[test]
    fn a_loss_in_replay_counts_as_far_as_noise_could_hide_it() {
        let smaller = |name, noise| decision(0.5, &[&outcome(name, 1.0, noise, 97.0)]);
        assert_eq!(smaller("smaller", 0.06), "smaller");
        assert_eq!(smaller("slow in replay", 0.06), "inconclusive");
        assert_eq!(smaller("slow in replay", 0.01), "slow in replay");
    }
}
