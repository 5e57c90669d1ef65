//! How far a figure can move between identical runs, and who leads in spite of that.

/// With fewer rounds, chance too often puts all of one allocator's below all of another's.
pub const ENOUGH_ROUNDS: usize = 5;
/// The factor either way for what differs between runs but not between the rounds of one, such as
/// the machine's other work.
const DRIFT: f64 = 1.1;
/// The same where there are too few rounds to show the noise.
const UNSEEN_NOISE: f64 = 1.75;

/// The values that another run could give for a figure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    /// The least.
    pub low: f64,
    /// The most.
    pub high: f64,
}

impl Spread {
    /// For a figure that is the same in every run.
    pub fn exactly(value: f64) -> Self {
        Self::around(value, 0.0)
    }

    /// For one that can be off by `noise` either way.
    pub fn around(value: f64, noise: f64) -> Self {
        Self { low: value - noise, high: value + noise }
    }

    /// For a time that was taken in each of one or more rounds. Of many, the outliers are left out.
    pub fn of_rounds(times: &[f64]) -> Self {
        let mut sorted = times.to_vec();
        sorted.sort_by(f64::total_cmp);
        let outliers = sorted.len().saturating_sub(ENOUGH_ROUNDS) / 4;
        let factor = if sorted.len() >= ENOUGH_ROUNDS { DRIFT } else { UNSEEN_NOISE };
        Self { low: sorted[outliers] / factor, high: sorted[sorted.len() - 1 - outliers] * factor }
    }

    /// Whether it is less than `other` in any run.
    pub fn is_below(self, other: Self) -> bool {
        self.high < other.low
    }

    /// The rival to change to from this one: of those that are below it, the one whose worst case is
    /// the lowest. None if it should be kept.
    pub fn best_challenger<T>(self, rivals: impl IntoIterator<Item = (T, Self)>) -> Option<T> {
        let better = rivals.into_iter().filter(|(_, rival)| rival.is_below(self));
        better.min_by(|one, other| one.1.high.total_cmp(&other.1.high)).map(|(rival, _)| rival)
    }

    /// The indices of those that could be the least in some run. Of equal exact figures, only the first.
    pub fn leaders(spreads: &[Self]) -> Vec<usize> {
        let is_beaten = |index: usize| {
            let own = spreads[index];
            spreads.iter().any(|other| other.is_below(own))
                || own.low == own.high && spreads[..index].contains(&own)
        };
        (0..spreads.len()).filter(|&index| !is_beaten(index)).collect()
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    const RUNS: usize = 2000;

    /// How often each allocator leads alone, if noise makes a round up to `noise` times as long.
    fn wins(true_times: [f64; 4], rounds: usize, noise: f64) -> [usize; 4] {
        let (mut random, mut wins) = (StdRng::seed_from_u64(3), [0; 4]);
        for _ in 0..RUNS {
            let spreads = true_times.map(|time| {
                let drift = random.random_range(0.95..1.05);
                let round = |_| time * drift * noise.powf(random.random::<f64>().powi(2));
                Spread::of_rounds(&(0..rounds).map(round).collect::<Vec<_>>())
            });
            if let [only] = Spread::leaders(&spreads)[..] {
                wins[only] += 1;
            }
        }
        wins
    }

    #[test]
    fn noise_makes_no_leader_among_equals() {
        for (rounds, noise) in [(1, 2.5), (2, 2.5), (5, 1.1), (5, 2.5), (9, 2.5), (30, 10.0)] {
            let false_wins: usize = wins([10.0, 10.0, 40.0, 40.0], rounds, noise).iter().sum();
            assert!(false_wins <= RUNS / 500, "{false_wins} with {rounds} rounds, {noise}");
        }
    }

    #[test]
    fn the_slower_of_a_close_pair_never_leads() {
        for noise in [1.0, 1.3, 2.5] {
            assert_eq!(wins([10.0, 11.5, 13.0, 40.0], 5, noise)[1..], [0; 3], "{noise}");
        }
    }

    #[test]
    fn a_clear_lead_is_found_in_every_run() {
        assert_eq!(wins([20.0, 10.0, 30.0, 40.0], 5, 1.3), [0, RUNS, 0, 0]);
        assert_eq!(wins([50.0, 10.0, 50.0, 50.0], 1, 1.3), [0, RUNS, 0, 0]);
    }

    #[test]
    fn of_equal_exact_figures_the_first_leads() {
        assert_eq!(Spread::leaders(&[3.0, 2.0, 2.0].map(Spread::exactly)), [1]);
        assert_eq!(Spread::leaders(&[Spread::around(2.0, 1.0); 2]), [0, 1]);
    }
}
