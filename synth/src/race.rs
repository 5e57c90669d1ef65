//! Times the finalists as real compiled C, beside existing allocators, and chooses one.

use std::num::NonZero;

use anyhow::{Result, bail};
use heapsmith_simulator::{AllocatorResult, Comparer, Contender, Options, Progress};
use heapsmith_trace::Trace;
use rayon::prelude::*;

use crate::compiler::{Built, HOST};
use crate::generate::shared_library;
use crate::{Cost, Finalist, Goal, Target, Wishes, emit};

/// Of all timed replays of one allocator together.
const BUDGET_CALLS: u64 = 30_000_000;
const MOST_ROUNDS: u64 = 7;
/// The model's choice stands unless another finalist's score is better by this much, which noise seldom gives.
const NOISE: f64 = 0.02;

/// Measured costs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Race {
    /// In the order given.
    pub finalists: Vec<Cost>,
    /// Those that completed every trace, by name.
    pub peers: Vec<(String, Cost)>,
}

fn cost_of(result: &AllocatorResult) -> Option<Cost> {
    Some(Cost {
        ns_per_call: result.latency_ns.as_ref()?.mean,
        peak_bytes: result.peak_footprint_bytes,
    })
}

impl Race {
    /// Compiles with `$HOSTCC` or `cc`. The `peers` must be real allocators.
    pub fn run(
        finalists: &[Finalist],
        peers: &[Contender],
        traces: &[Trace],
        progress: Progress,
    ) -> Result<Self> {
        let libraries: Vec<Built> = (finalists.par_iter())
            .map(|finalist| shared_library(HOST, &emit::source(&finalist.design, Target::Linux)?))
            .collect::<Result<_>>()?;
        let own = libraries
            .iter()
            .map(|library| Contender::parse(&format!("lib:{}", library.path().display())));
        let contenders: Vec<Contender> =
            own.chain(peers.iter().cloned().map(Ok)).collect::<Result<_>>()?;
        let calls: u64 = traces.iter().map(|trace| trace.summary().calls()).sum();
        let mut options = Options::default();
        options.caches = false;
        options.rounds = NonZero::new((BUDGET_CALLS / calls.max(1)).min(MOST_ROUNDS) as usize)
            .unwrap_or(NonZero::<usize>::MIN);
        let comparer = Comparer::new(options)?;
        let by_trace: Vec<Vec<AllocatorResult>> = (traces.iter())
            .map(|trace| Ok(comparer.compare(trace, &contenders, progress)?.results))
            .collect::<Result<_>>()?;

        let mut race = Self { finalists: Vec::new(), peers: Vec::new() };
        for (index, contender) in contenders.iter().enumerate() {
            let costs: Option<Vec<Cost>> =
                by_trace.iter().map(|results| cost_of(&results[index])).collect();
            match (costs, index < finalists.len()) {
                (Some(costs), true) => race.finalists.push(Cost::over(&costs)),
                (Some(costs), false) => {
                    race.peers.push((contender.name().to_owned(), Cost::over(&costs)))
                }
                (None, true) => {
                    let failure =
                        by_trace.iter().find_map(|results| results[index].failure.as_ref());
                    bail!(
                        "finalist {} did not complete: {}",
                        index + 1,
                        failure.map_or("", |failure| &failure.reason)
                    )
                }
                (None, false) => {}
            }
        }
        Ok(race)
    }

    /// The index of the best finalist. For balance, one that leads the peers on both counts comes
    /// first, and then one that leads on either.
    pub fn winner(&self, wishes: &Wishes) -> usize {
        let lost_counts = |own: Cost| {
            let peers = || self.peers.iter().filter(|_| wishes.goal == Goal::Balanced);
            u8::from(peers().any(|(_, peer)| peer.ns_per_call < own.ns_per_call))
                + u8::from(peers().any(|(_, peer)| peer.peak_bytes < own.peak_bytes))
        };
        let rank = |&index: &usize| {
            let cost = self.finalists[index];
            let score = wishes.score(cost, 1.0) - if index == 0 { NOISE } else { 0.0 };
            (!wishes.allows(cost), lost_counts(cost), score)
        };
        let by_rank = |a: &usize, b: &usize| {
            rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal)
        };
        (0..self.finalists.len()).min_by(by_rank).unwrap_or(0)
    }

    /// The peer that suits the wishes better than that finalist does, if any does.
    pub fn better_peer(&self, finalist: usize, wishes: &Wishes) -> Option<&(String, Cost)> {
        let score = |cost: Cost| wishes.score(cost, 1.0);
        let best = self.peers.iter().min_by(|a, b| score(a.1).total_cmp(&score(b.1)))?;
        (score(best.1) < score(self.finalists[finalist]) - NOISE).then_some(best)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_winner_follows_the_goal_the_limit_and_the_peers() {
        let cost = |ns_per_call, mib: u64| Cost { ns_per_call, peak_bytes: mib << 20 };
        let mut race = Race {
            finalists: vec![cost(10.0, 100), cost(8.0, 110), cost(14.0, 98)],
            peers: Vec::new(),
        };
        let wishes =
            |goal, mib: u64| Wishes { goal, max_heap_bytes: Some(mib << 20), ..Wishes::default() };
        let goals = [Goal::Balanced, Goal::Speed, Goal::Memory];
        assert_eq!(goals.map(|goal| race.winner(&wishes(goal, 999))), [0, 1, 2]);
        assert_eq!([105, 99, 1].map(|mib| race.winner(&wishes(Goal::Speed, mib))), [0, 2, 2]);

        race.peers.push(("quick".into(), cost(9.0, 112)));
        assert_eq!(race.winner(&wishes(Goal::Balanced, 999)), 1);
        assert!(race.better_peer(1, &wishes(Goal::Speed, 999)).is_none());
        assert!(race.better_peer(0, &wishes(Goal::Speed, 999)).is_some());

        race.peers = vec![("quickest".into(), cost(5.0, 200)), ("small".into(), cost(30.0, 99))];
        assert_eq!(race.winner(&wishes(Goal::Balanced, 999)), 2);
    }
}
