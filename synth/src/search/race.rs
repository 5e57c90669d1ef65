//! Times the finalists as real compiled C, beside existing allocators, and chooses one.

use std::num::NonZero;

use anyhow::{Result, bail};
use heapsmith_choice::Spread;
use heapsmith_simulator::{AllocatorResult, Comparer, Contender, Options, Progress};
use heapsmith_trace::Trace;
use rayon::prelude::*;

use crate::emit::compiler::{Built, HOST};
use crate::emit::files::shared_library;
use crate::{Cost, Finalist, Goal, Requirements, Target, emit};

/// Of all timed replays of one allocator together.
const BUDGET_CALLS: u64 = 30_000_000;
const MOST_ROUNDS: u64 = 7;
/// How far noise moves a finalist's score. They share their code and their rounds, so it is little.
const NOISE: f64 = 0.01;
/// The most score that is given up to lead the peers: as much as a tenth more memory costs.
const PRICE_OF_A_LEAD: f64 = 0.4;

/// Measured costs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Race {
    /// In the order given.
    pub finalists: Vec<Cost>,
    /// Those that completed every trace, by name.
    pub peers: Vec<(String, Cost)>,
    /// For the finalists and then those peers: the least and the most that another run could give.
    bounds: Vec<[Cost; 2]>,
}

fn cost_of(result: &AllocatorResult) -> Option<Cost> {
    Some(Cost {
        ns_per_call: result.latency_ns.as_ref()?.mean,
        peak_bytes: result.peak_footprint_bytes,
        mean_bytes: result.mean_footprint_bytes,
    })
}

fn bounds_of(result: &AllocatorResult) -> Option<[Cost; 2]> {
    let Spread { low, high } = result.latency_ns.as_ref()?.mean_spread();
    let (peak, mean) = (result.peak_footprint_bytes, result.mean_footprint_bytes);
    let noise = result.footprint_noise_bytes;
    let less = |bytes: u64| bytes.saturating_sub(noise).max(1);
    Some([
        Cost { ns_per_call: low, peak_bytes: less(peak), mean_bytes: less(mean) },
        Cost { ns_per_call: high, peak_bytes: peak + noise, mean_bytes: mean + noise },
    ])
}

impl Race {
    /// Compiles with `$HOSTCC` or `cc`. The `peers` must be real allocators.
    pub(crate) fn run(
        finalists: &[Finalist],
        peers: &[Contender],
        traces: &[Trace],
        progress: Progress,
    ) -> Result<Self> {
        let libraries: Vec<Built> = (finalists.par_iter())
            .map(|finalist| {
                shared_library(HOST, &emit::source(&finalist.design, Target::Linux)?, Target::Linux)
            })
            .collect::<Result<_>>()?;
        let own = libraries.iter().map(|library| Contender::library("finalist", &library.path()));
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

        let mut race = Self { finalists: Vec::new(), peers: Vec::new(), bounds: Vec::new() };
        let over = |costs: &[Cost]| {
            let shares = traces.iter().map(Trace::share);
            Cost::over(&costs.iter().copied().zip(shares).collect::<Vec<_>>())
        };
        for (index, contender) in contenders.iter().enumerate() {
            let costs: Option<Vec<Cost>> =
                by_trace.iter().map(|results| cost_of(&results[index])).collect();
            let bounds: Option<Vec<[Cost; 2]>> =
                by_trace.iter().map(|results| bounds_of(&results[index])).collect();
            race.bounds.extend(bounds.map(|each| {
                [0, 1].map(|end| over(&each.iter().map(|it| it[end]).collect::<Vec<_>>()))
            }));
            match (costs, index < finalists.len()) {
                (Some(costs), true) => race.finalists.push(over(&costs)),
                (Some(costs), false) => {
                    race.peers.push((contender.name().to_owned(), over(&costs)))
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
    /// first, and then one that leads on either, unless it is far behind another finalist.
    pub(crate) fn winner(&self, requirements: &Requirements) -> usize {
        let lost_counts = |own: Cost| {
            let peers = || self.peers.iter().filter(|_| requirements.goal == Goal::Balanced);
            u8::from(peers().any(|(_, peer)| peer.ns_per_call < own.ns_per_call))
                + u8::from(peers().any(|(_, peer)| peer.weighed_bytes() < own.weighed_bytes()))
        };
        let score = |&cost: &Cost| requirements.score(cost, 1.0);
        let best_score = self.finalists.iter().map(score).fold(f64::INFINITY, f64::min);
        let rank = |&index: &usize| {
            let cost = self.finalists[index];
            let is_far_behind = score(&cost) > best_score + PRICE_OF_A_LEAD;
            (!requirements.allows(cost), is_far_behind, lost_counts(cost))
        };
        let indices = 0..self.finalists.len();
        let best_rank = indices.clone().map(|index| rank(&index)).min();
        let mut best = (indices.filter(|index| Some(rank(index)) == best_rank))
            .map(|index| (index, Spread::around(score(&self.finalists[index]), NOISE)));
        // The first is the estimator's choice, which stands unless the timing shows another to be better.
        best.next().map_or(0, |(first, spread)| spread.best_challenger(best).unwrap_or(first))
    }

    /// The peers that suit the requirements better than that finalist does, beyond the noise.
    pub fn better_peers(&self, finalist: usize, requirements: &Requirements) -> Vec<&str> {
        let spread = |&[best, worst]: &[Cost; 2]| Spread {
            low: requirements.score(best, 1.0),
            high: requirements.score(worst, 1.0),
        };
        (self.peers.iter().zip(&self.bounds[self.finalists.len()..]))
            .filter(|(_, bounds)| spread(bounds).is_below(spread(&self.bounds[finalist])))
            .map(|((name, _), _)| name.as_str())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_winner_follows_the_goal_the_limit_and_the_peers() {
        let cost = |ns_per_call, mib: u64| Cost {
            ns_per_call,
            peak_bytes: mib << 20,
            mean_bytes: mib << 19,
        };
        let mut race = Race {
            finalists: vec![cost(10.0, 100), cost(8.0, 110), cost(14.0, 98)],
            peers: Vec::new(),
            bounds: Vec::new(),
        };
        let requirements =
            |goal, mib: u64| Requirements::new(Some(goal), Some(mib << 20), Target::Linux);
        let goals = [Goal::Balanced, Goal::Speed, Goal::Memory];
        assert_eq!(goals.map(|goal| race.winner(&requirements(goal, 999))), [0, 1, 2]);
        assert_eq!([105, 99, 1].map(|mib| race.winner(&requirements(Goal::Speed, mib))), [0, 2, 2]);

        race.peers.push(("quick".into(), cost(9.0, 112)));
        assert_eq!(race.winner(&requirements(Goal::Balanced, 999)), 1);
        for (noise, finalist, better) in [(0.2, 1, &[][..]), (0.2, 0, &["quick"]), (0.8, 0, &[])] {
            let all = race.finalists.iter().chain([&race.peers[0].1]);
            let moved = |cost: &Cost, by| Cost { ns_per_call: cost.ns_per_call + by, ..*cost };
            race.bounds = all.map(|cost| [moved(cost, -noise), moved(cost, noise)]).collect();
            assert_eq!(race.better_peers(finalist, &requirements(Goal::Speed, 999)), better);
        }

        race.peers = vec![("quickest".into(), cost(5.0, 200)), ("small".into(), cost(30.0, 99))];
        assert_eq!(race.winner(&requirements(Goal::Balanced, 999)), 2);

        race.finalists = vec![cost(10.0, 100), cost(8.0, 150)];
        race.peers = vec![("quick but large".into(), cost(9.0, 200))];
        assert_eq!(race.winner(&requirements(Goal::Balanced, 999)), 0);
    }
}
