//! Which allocator a benchmark speaks for.

use heapsmith_choice::{Goal, Spread};
use statrs::statistics::Statistics;

use crate::{Benchmark, Change, Figure, NOTABLE_CHANGE, Outcome};

/// A change must be worth this much, as a share of the time and memory that are weighed.
pub const LEAST_GAIN: f64 = 0.005;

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

/// An allocator's cost for a goal, less the baseline's. Below 0 is better.
struct Excess {
    mean: f64,
    margin: f64,
    /// A gain counts here only if it is measurable, and a loss in any case.
    proven: f64,
}

impl Benchmark {
    /// Time is in halves CPU time, and the metric or else wall time. Memory is in halves the peak
    /// and the mean, which is both that of the largest process and that of them all.
    fn excess(&self, goal: Goal, outcome: &Outcome, expected_loss: f64) -> Option<Excess> {
        let baseline = &self.results[0];
        let of = |figure| {
            let found = self.difference(outcome, baseline, figure)?;
            let mean = found.ratio.mean.ln() * if self.is_cost(figure) { 1.0 } else { -1.0 };
            let margin = found.ratio.margin();
            let least = match (found.change, figure) {
                (Change::Better, _) => mean,
                (_, Figure::PeakMemory | Figure::MeanMemory | Figure::TreeMemory) => 0.0,
                _ => {
                    let seconds = baseline.samples(Figure::CpuTime).mean();
                    // No more is charged than the noise could hide.
                    (expected_loss / seconds).max(0.0).ln_1p().min(mean + margin).max(0.0)
                }
            };
            Some(Excess { mean, margin, proven: mean.max(least) })
        };
        let (speed, cpu) = (of(self.speed_figure())?, of(Figure::CpuTime)?);
        let (peak, mean, tree) =
            (of(Figure::PeakMemory)?, of(Figure::MeanMemory)?, of(Figure::TreeMemory)?);
        let weigh = |part: fn(&Excess) -> f64| {
            let memory = part(&peak).midpoint(part(&mean).midpoint(part(&tree)));
            goal.cost(part(&speed).midpoint(part(&cpu)), memory)
        };
        Some(Excess {
            mean: weigh(|it| it.mean),
            margin: weigh(|it| it.margin),
            proven: weigh(|it| it.proven),
        })
    }

    /// Whether to change from the baseline. `expected_loss` gives the seconds that other evidence says
    /// an allocator adds to a run, or None to rule it out. Without that, a little memory would pay for
    /// a loss that the noise hides.
    pub fn decide(
        &self,
        goal: Goal,
        expected_loss: impl Fn(&Outcome) -> Option<f64>,
    ) -> Decision<'_> {
        let weighed = |it| Some((it, self.excess(goal, it, expected_loss(it)?)?));
        let rivals: Vec<(&Outcome, Excess)> =
            self.results[1..].iter().filter_map(weighed).collect();
        // What a notable change is worth in time or in memory, whichever weighs more.
        let weight = goal.cost(1.0, 0.0).max(goal.cost(0.0, 1.0));
        let notable = weight * NOTABLE_CHANGE.ln_1p();

        let safe = rivals.iter().filter(|(_, it)| it.mean + it.margin < notable);
        let spreads =
            safe.map(|(rival, it)| (*rival, Spread { low: it.mean - it.margin, high: it.proven }));
        if let Some(winner) = Spread::around(0.0, LEAST_GAIN).best_challenger(spreads) {
            return Decision::Change(winner);
        }
        let lacks_rounds = self.rounds < self.least_rounds();
        let open = rivals.iter().filter(|(_, it)| lacks_rounds || it.mean - it.margin <= -notable);
        match open.map(|(_, it)| it.margin / weight).reduce(f64::max) {
            Some(margin) => Decision::Inconclusive { rounds: self.rounds_to_narrow(margin) },
            None => Decision::Keep,
        }
    }

    /// The one that did best, by however little, other than the baseline and the one named.
    pub fn best_but(&self, goal: Goal, name: &str) -> Option<&Outcome> {
        let others = self.results[1..].iter().filter(|it| it.allocator != name);
        let means = others.filter_map(|it| Some((it, self.excess(goal, it, 0.0)?.mean)));
        means.min_by(|one, other| one.1.total_cmp(&other.1)).map(|(outcome, _)| outcome)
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
        let [peak, mean, tree] = [(); 3].map(|()| vec![bytes; 16]);
        outcome_of(name, [times.clone(), times, peak, mean, tree, Vec::new()])
    }

    fn decision(goal: Goal, others: &[&Outcome]) -> String {
        let baseline = outcome("current", 1.0, 0.0, 100.0);
        let benchmark =
            benchmark_of([&[&baseline], others].concat().into_iter().cloned().collect(), true);
        let loss = |it: &Outcome| Some(if it.allocator == "slow in replay" { 0.1 } else { 0.0 });
        match benchmark.decide(goal, loss) {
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
        assert_eq!(decision(Goal::Balanced, &[&slight, &wrong, &beaten]), "keep");

        let (fast, small) = (outcome("fast", 0.8, 0.0, 130.0), outcome("small", 1.1, 0.0, 80.0));
        assert_eq!(
            [Goal::Speed, Goal::Memory].map(|goal| decision(goal, &[&fast, &small])),
            ["fast", "small"]
        );
    }

    #[test]
    fn the_mean_is_weighed_beside_the_peak() {
        let with_mean = |name, peak, mean| {
            let mut changed = outcome(name, 1.0, 0.0, mean);
            changed.samples[Figure::PeakMemory as usize].fill(peak);
            changed
        };
        assert_eq!(decision(Goal::Memory, &[&with_mean("returns", 110.0, 50.0)]), "returns");
        assert_eq!(decision(Goal::Memory, &[&with_mean("hoards", 90.0, 200.0)]), "keep");
    }

    #[test]
    fn noise_that_could_hide_a_gain_or_a_loss_leaves_it_open() {
        assert_eq!(decision(Goal::Balanced, &[&outcome("lucky", 0.9, 0.3, 100.0)]), "inconclusive");
        assert_eq!(decision(Goal::Balanced, &[&outcome("risky", 1.0, 1.0, 90.0)]), "inconclusive");
    }

    #[test]
    fn a_loss_in_replay_counts_as_far_as_noise_could_hide_it() {
        let smaller = |name, noise| decision(Goal::Balanced, &[&outcome(name, 1.0, noise, 97.0)]);
        assert_eq!(smaller("smaller", 0.06), "smaller");
        assert_eq!(smaller("slow in replay", 0.06), "inconclusive");
        assert_eq!(smaller("slow in replay", 0.01), "slow in replay");
    }
}
