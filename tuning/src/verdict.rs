//! Which allocator the program should use.

use heapsmith_bench::{Decision, Outcome};
use heapsmith_simulator::{AllocatorResult, Comparison};

use crate::{GENERATED, Tuning};

/// What the runs and the replay say together.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Verdict<'a> {
    /// The one to change to, if any is shown to beat the current allocator.
    pub winner: Option<&'a Outcome>,
    /// If noise leaves that open, about as many rounds as would settle it.
    pub rounds_to_settle: Option<usize>,
    /// The winner if that is a peer, and else the peer that did best.
    pub best_peer: Option<&'a Outcome>,
    /// Whether any other allocator could be raced against the current one.
    pub has_rival: bool,
    /// Whether the question is still open, for noise or for want of sound runs.
    pub is_inconclusive: bool,
}

impl Tuning {
    /// By the goal of the design.
    pub fn verdict(&self) -> Verdict<'_> {
        let (benchmark, goal) = (&self.benchmark, self.synthesis.design.goal);
        let expected_loss = |it: &Outcome| self.keeps_to_limit(it).then(|| self.added_seconds(it));
        let (winner, rounds_to_settle) = match benchmark.decide(goal, expected_loss) {
            Decision::Change(winner) => (Some(winner), None),
            Decision::Keep => (None, None),
            Decision::Inconclusive { rounds } => (None, Some(rounds)),
        };
        let best_peer = (winner.filter(|winner| winner.allocator != GENERATED))
            .or_else(|| benchmark.best_but(goal, GENERATED));
        let has_rival = benchmark.results[1..].iter().any(|outcome| outcome.flag.is_none());
        let is_inconclusive =
            rounds_to_settle.is_some() || benchmark.results[0].flag.is_some() || !has_rival;
        Verdict { winner, rounds_to_settle, best_peer, has_rival, is_inconclusive }
    }

    /// A peer is held to the limit on memory as the design was, in replay.
    pub fn keeps_to_limit(&self, outcome: &Outcome) -> bool {
        let limit = self.synthesis.requirements.max_heap_bytes.unwrap_or(u64::MAX);
        self.replay_of(&outcome.allocator).is_none_or(|it| it.peak_footprint_bytes <= limit)
    }

    /// The replay of all the program's processes.
    pub fn whole_replay(&self) -> Comparison {
        let (trace, comparison) = &self.compared;
        comparison.whole_program(trace).unwrap_or_else(|| comparison.clone())
    }

    fn replay_of(&self, name: &str) -> Option<AllocatorResult> {
        self.whole_replay().results.into_iter().find(|result| result.allocator == name)
    }

    /// What its calls take beyond the current allocator's, in replay; 0 if either was not replayed.
    fn added_seconds(&self, outcome: &Outcome) -> f64 {
        let ns_per_call = |outcome: &Outcome| {
            let name = outcome.same_as.as_ref().unwrap_or(&outcome.allocator);
            Some(self.replay_of(name)?.latency_ns.as_ref()?.mean)
        };
        let calls = self.compared.0.share().program_calls as f64;
        let pair = ns_per_call(outcome).zip(ns_per_call(&self.benchmark.results[0]));
        pair.map_or(0.0, |(its, current)| (its - current) * calls / 1e9)
    }
}
