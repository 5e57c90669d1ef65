//! When a benchmark looks at its figures, and who goes on after that.
//!
//! Each look counts as a set of comparisons of its own, so the intervals hold at whichever it stops.

use crate::rounds::USUAL_ROUNDS;
use crate::statistics::least_rounds;
use crate::{Benchmark, Change, Figure, Outcome};

/// After 8, 16, 32, 64 and 128 rounds, and at the end.
const MOST_LOOKS: usize = 6;
/// An interval that reaches this far to each side tells a change of 3 % from none, with room to spare.
const SETTLED_MARGIN: f64 = 0.02;
const FASTEST_KEPT: usize = 2;
const BASELINE_AND_CHALLENGER: [usize; 2] = [0, 1];

pub(crate) struct Looks {
    first: usize,
    /// Otherwise the first is the only one.
    has_more: bool,
}

impl Looks {
    pub fn one(rounds: usize) -> Self {
        Self { first: rounds, has_more: false }
    }

    /// For a budget that holds so many `rounds` of all the contenders.
    pub fn within(rounds: usize, comparisons: usize) -> Self {
        let first = least_rounds(comparisons * MOST_LOOKS).max(8);
        if rounds > first { Self { first, has_more: true } } else { Self::one(rounds) }
    }

    pub fn count(&self) -> usize {
        if self.has_more { MOST_LOOKS } else { 1 }
    }

    pub fn is_due(&self, rounds: usize) -> bool {
        rounds.is_multiple_of(self.first) && (rounds / self.first).is_power_of_two()
    }

    /// The clock ends it whatever the figures say, so that biases nothing.
    pub fn is_over(&self, rounds: usize, is_out_of_time: bool) -> bool {
        rounds >= self.first && (!self.has_more || is_out_of_time || rounds >= *USUAL_ROUNDS.end())
    }

    pub fn share_done(&self, rounds: usize, share_of_budget: f64) -> f64 {
        if self.has_more { share_of_budget.min(1.0) } else { rounds as f64 / self.first as f64 }
    }
}

impl Benchmark {
    /// Its size is known closely, or to within a half.
    fn is_settled(&self, ours: &Outcome, theirs: &Outcome) -> bool {
        [self.speed_figure(), Figure::CpuTime].into_iter().all(|figure| {
            self.difference(ours, theirs, figure).is_none_or(|found| {
                found.ratio.margin() <= SETTLED_MARGIN.max(found.ratio.mean.ln().abs() / 2.0)
            })
        })
    }

    /// The indices of those that are worth more rounds; none if the answer is known. Of the peers,
    /// only the fastest few and the best in time and memory together can be, unless they have missed
    /// a round.
    pub(crate) fn open_contenders(&self) -> Vec<usize> {
        let [baseline, challenger] = BASELINE_AND_CHALLENGER.map(|index| &self.results[index]);
        let over_baseline = |index: usize, figure: Figure| {
            let found = self.difference(&self.results[index], baseline, figure);
            let sign = if self.is_cost(figure) { 1.0 } else { -1.0 };
            found.map_or(f64::INFINITY, |it| sign * it.ratio.mean.ln())
        };
        let time = |&index: &usize| over_baseline(index, self.speed_figure());
        let both = |&index: &usize| time(&index) + over_baseline(index, Figure::MeanMemory);
        let has_run_all = |&index: &usize| self.results[index].rounds() == self.rounds;

        let mut peers: Vec<usize> = (2..self.results.len()).filter(has_run_all).collect();
        let best = peers.iter().copied().min_by(|one, other| both(one).total_cmp(&both(other)));
        peers.sort_by(|one, other| time(one).total_cmp(&time(other)));
        let close = peers.into_iter().enumerate();
        let close = close.filter(|&(rank, index)| rank < FASTEST_KEPT || Some(index) == best);
        let is_open = |&index: &usize| {
            let peer = &self.results[index];
            let found = self.difference(challenger, peer, self.speed_figure());
            let is_beaten = found.is_some_and(|it| it.change == Change::Better);
            !self.is_settled(challenger, peer) || !(is_beaten || self.is_settled(peer, baseline))
        };
        let open: Vec<usize> = close.map(|(_, index)| index).filter(is_open).collect();
        if open.is_empty() && self.is_settled(challenger, baseline) {
            return Vec::new();
        }
        [&BASELINE_AND_CHALLENGER[..], &open].concat()
    }
}
