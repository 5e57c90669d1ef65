//! Tests of the verdicts on seeded, simulated benchmarks, where the truth is known.

use std::f64::consts::{PI, TAU};

use heapsmith_choice::Goal;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng, rngs::StdRng};

use crate::looks::Looks;
use crate::statistics::Comparisons;
use crate::{Benchmark, Change, Decision, Figure, Input, Outcome, OutputCheck, Plan};

const CHALLENGER: &str = "1";

pub fn outcome_of(name: &str, samples: [Vec<f64>; 6]) -> Outcome {
    Outcome { allocator: name.into(), same_as: None, malloc_from: None, flag: None, samples }
}

pub fn benchmark_of(results: Vec<Outcome>, has_challenger: bool) -> Benchmark {
    let plan = Plan { has_challenger, ..Plan::new(Vec::new(), Input::none()) };
    let rounds = results[0].samples(Figure::WallTime).len();
    Benchmark {
        command: Vec::new(),
        client: None,
        metric: None,
        metric_name: None,
        metric_unit: None,
        lower_metric_is_better: false,
        input_bytes: 0,
        rounds,
        output_check: OutputCheck::Exact,
        why_no_turns: None,
        comparisons: Comparisons::new(plan.comparisons(results.len()), rounds),
        results,
    }
}

fn normal(random: &mut StdRng) -> f64 {
    (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt() * (TAU * random.random::<f64>()).cos()
}

/// The logarithm of a figure, given how many runs came before.
type Noise = fn(&mut StdRng, usize) -> f64;

/// All are large, so that the rule on differences under 1 % is of no help.
const NOISES: [(&str, Noise); 8] = [
    ("normal", |random, _| 0.2 * normal(random)),
    ("uniform", |random, _| random.random()),
    ("skewed", |random, _| (1.0 + normal(random).exp()).ln()),
    ("heavy-tailed", |random, _| (0.05 * (PI * random.random::<f64>()).tan()).clamp(-5.0, 5.0)),
    ("drifting", |random, run| {
        0.01 * run as f64 + 0.2 * (run as f64 / 3.0).sin() + 0.01 * normal(random)
    }),
    ("quantised", |random, _| (10.5 + 0.7 * normal(random)).round().ln()),
    ("two values", |random, _| if random.random() { 0.5 } else { 0.0 }),
    ("two levels", |random, _| 0.002 * normal(random) + if random.random() { 0.5 } else { 0.0 }),
];

#[derive(Clone, Copy, Debug)]
struct Setting {
    allocators: usize,
    rounds: usize,
    is_tuning: bool,
    stops_early: bool,
}

/// As `bench` and `tune` are with all the usual allocators installed.
const fn usual(is_tuning: bool, rounds: usize) -> Setting {
    Setting { allocators: if is_tuning { 5 } else { 4 }, rounds, is_tuning, stops_early: false }
}

/// The verdict's 72 s, for a program of half a second and all six peers.
const TWO_MINUTES: Setting =
    Setting { allocators: 7, rounds: 20, is_tuning: true, stops_early: true };

impl Setting {
    /// The challenger's times are `factor` times the others'. Each figure has noise of its own, which
    /// gives chance the most tries.
    fn run(self, random: &mut StdRng, noise: Noise, factor: f64) -> Benchmark {
        let new = |index: usize| outcome_of(&index.to_string(), Default::default());
        let mut results: Vec<Outcome> = (0..self.allocators).map(new).collect();
        let mut order: Vec<usize> = (0..self.allocators).collect();
        for round in 0..self.rounds {
            order.shuffle(random);
            for (turn, &index) in order.iter().enumerate() {
                let time = if results[index].allocator == CHALLENGER { factor } else { 1.0 };
                for (samples, truth) in
                    results[index].samples.iter_mut().zip([time, time, 1.0, 1.0, 1.0])
                {
                    samples.push(truth * noise(random, round * self.allocators + turn).exp());
                }
            }
        }
        benchmark_of(results, self.is_tuning)
    }

    /// As `tune` runs it, with time for `rounds` of them all. Returns the runs that it took too.
    fn run_with_looks(self, random: &mut StdRng, noise: Noise, factor: f64) -> (Benchmark, usize) {
        let whole = Self { rounds: 200, ..self }.run(random, noise, factor);
        let plan = Plan { has_challenger: true, ..Plan::new(Vec::new(), Input::none()) };
        let comparisons = plan.comparisons(self.allocators);
        let looks = Looks::within(self.rounds, comparisons);
        let (mut counts, mut open) = (vec![0; self.allocators], Vec::from_iter(0..self.allocators));
        loop {
            open.iter().for_each(|&index| counts[index] += 1);
            let (rounds, runs) = (counts[0], counts.iter().sum());
            let is_over = looks.is_over(rounds, runs >= self.rounds * self.allocators);
            if !is_over && !looks.is_due(rounds) {
                continue;
            }
            let mut found = Benchmark { rounds, ..whole.clone() };
            found.comparisons = Comparisons::new(comparisons * looks.count(), rounds);
            for (outcome, &count) in found.results.iter_mut().zip(&counts) {
                outcome.samples.iter_mut().for_each(|samples| samples.truncate(count));
            }
            open = found.open_contenders();
            if is_over || open.is_empty() {
                return (found, runs);
            }
        }
    }

    /// The percentage of benchmarks that pass the test.
    fn percent(
        self,
        trials: usize,
        noise: Noise,
        factor: f64,
        test: impl Fn(&Benchmark) -> bool,
    ) -> f64 {
        let mut random = StdRng::seed_from_u64(self.rounds as u64);
        let mut run = || match self.stops_early {
            true => self.run_with_looks(&mut random, noise, factor).0,
            false => self.run(&mut random, noise, factor),
        };
        let passed = (0..trials).filter(|_| test(&run())).count();
        100.0 * passed as f64 / trials as f64
    }

    /// The percentage in which anything that is printed claims that equal allocators differ.
    fn false_claims(self, trials: usize, noise: Noise) -> f64 {
        self.percent(trials, noise, 1.0, |found| {
            let differ = |ours, theirs| {
                let change = |figure| found.difference(ours, theirs, figure).unwrap().change;
                found.figures().any(|figure| change(figure) != Change::NoMeasurableDifference)
            };
            let best_peer = found.best_but(Goal::Balanced, CHALLENGER).filter(|_| self.is_tuning);
            found.results[1..].iter().any(|it| differ(it, &found.results[0]))
                || best_peer.is_some_and(|peer| differ(&found.results[1], peer))
                || matches!(decision(found), Decision::Change(_))
        })
    }
}

fn decision(benchmark: &Benchmark) -> Decision<'_> {
    benchmark.decide(Goal::Balanced, |_| Some(0.0))
}

const QUIET: Noise = |random, _| 0.02 * normal(random);

fn challenger_wins(benchmark: &Benchmark) -> bool {
    matches!(decision(benchmark), Decision::Change(it) if it.allocator == CHALLENGER)
}

#[test]
fn at_most_one_verdict_in_twenty_claims_that_equal_allocators_differ() {
    for (name, noise) in NOISES {
        for setting in [usual(false, 3), usual(false, 5), usual(true, 6), usual(true, 30)] {
            let percent = setting.false_claims(600, noise);
            assert!(percent <= 5.0, "{percent} % with {name} noise and {setting:?}");
        }
    }
}

#[test]
fn real_changes_are_found_and_never_ruled_out() {
    for (rounds, factor) in [(6, 0.85), (20, 0.95), (200, 0.98)] {
        let found = usual(true, rounds).percent(200, QUIET, factor, challenger_wins);
        assert!(found >= 90.0, "{found} % of {factor} in {rounds} rounds");
    }
    for (name, noise) in NOISES {
        let kept =
            usual(true, 6).percent(200, noise, 0.9, |it| matches!(decision(it), Decision::Keep));
        assert!(kept <= 5.0, "{kept} % with {name} noise");
    }
}

#[test]
fn stopping_early_saves_runs_and_makes_no_more_false_claims() {
    for (name, noise) in NOISES {
        let percent = TWO_MINUTES.false_claims(100, noise);
        assert!(percent <= 5.0, "{percent} % with {name} noise");
    }
    let in_turns: Noise = |random, _| 0.012 * normal(random);
    assert!(TWO_MINUTES.percent(100, in_turns, 0.97, challenger_wins) >= 90.0);
    let (found, runs) = TWO_MINUTES.run_with_looks(&mut StdRng::seed_from_u64(1), in_turns, 0.8);
    assert!(challenger_wins(&found) && runs == 8 * 7, "{runs} runs");
}

#[test]
fn the_rounds_that_are_advised_settle_it() {
    let mut random = StdRng::seed_from_u64(1);
    let noise: Noise = |random, _| 0.05 * normal(random);
    let mut unsettled = 0;
    for _ in 0..50 {
        let first = usual(true, 6).run(&mut random, noise, 1.0);
        let Decision::Inconclusive { rounds } = decision(&first) else { panic!("{first:?}") };
        let again = usual(true, rounds).run(&mut random, noise, 1.0);
        unsettled += usize::from(matches!(decision(&again), Decision::Inconclusive { .. }));
        let again = usual(true, first.rounds_to_settle().unwrap()).run(&mut random, noise, 1.0);
        unsettled += usize::from(again.rounds_to_settle().is_some());
    }
    assert!(unsettled <= 5, "{unsettled} of 100");
}

#[test]
#[ignore = "it takes minutes, and prints the figures of docs/results/verdicts.md"]
fn figures() {
    for (name, noise) in NOISES {
        let sizes = [(2, false), (4, false), (9, false), (3, true), (5, true), (9, true)];
        let worst = [4, 5, 6, 8, 20, 200].map(|rounds| {
            let settings = sizes.map(|(allocators, is_tuning)| Setting {
                allocators,
                rounds,
                is_tuning,
                stops_early: false,
            });
            settings
                .map(|it| it.false_claims(4000.min(200_000 / rounds), noise))
                .into_iter()
                .fold(0.0, f64::max)
        });
        println!("false claims with {name} noise: {worst:.1?}");
        assert!(worst.iter().all(|&percent| percent <= 5.0));
    }
    for rounds in [6, 20, 200] {
        let found = [0.98, 0.95, 0.9, 0.85]
            .map(|factor| usual(true, rounds).percent(4000, QUIET, factor, challenger_wins));
        println!("found in {rounds} rounds: {found:.0?}");
    }
}

#[test]
#[ignore = "it takes a minute, and prints more of those figures"]
fn figures_with_early_stops() {
    let early = NOISES.map(|(_, noise)| TWO_MINUTES.false_claims(2000, noise));
    println!("false claims with early stops: {early:.1?}");
    let noises: [Noise; 3] = [
        |random, _| 0.012 * normal(random),
        |random, _| 0.025 * normal(random),
        |random, _| 0.1 * normal(random),
    ];
    for noise in noises {
        let found = [0.97, 0.95, 0.9, 0.85]
            .map(|factor| TWO_MINUTES.percent(1000, noise, factor, challenger_wins));
        println!("found in two minutes: {found:.0?}");
    }
}
