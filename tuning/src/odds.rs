//! What the race believes of each change to the first design, and which changes it then takes.

use heapsmith_bench::Lap;
use heapsmith_synth::{Choice, Goal};

/// A change is not worth its code for less than this much of the goal's cost.
const LEAST_GAIN: f64 = 0.002;
/// A change is held to be this many standard deviations worse than it seems, since the best of
/// several is likely to have been lucky.
const CAUTION: f64 = 1.0;
/// In standard deviations. Only a choice rests on it, so it can be looser than a verdict's.
const SURE: f64 = 2.0;
/// A belief about time that is this narrow cannot be far wrong, whichever way it falls.
const NARROW: f64 = 0.006;

/// One way to differ from the first design.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    /// Another of the synthesis's starts.
    Start(usize),
    Choice(Choice),
}

/// A normal distribution, for the logarithm of a ratio of times.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Belief {
    pub mean: f64,
    pub deviation: f64,
}

impl Change {
    /// Roughly what it does across programs. It decides only where the runs are too noisy to.
    pub fn prior(self) -> Belief {
        let (mean, deviation) = match self {
            Self::Choice(Choice::HugePages) => (-0.03, 0.02),
            Self::Choice(Choice::TinyInBirthOrder | Choice::SmallInBirthOrder) => (0.03, 0.06),
            Self::Choice(Choice::KeepMemory) => (-0.005, 0.015),
            Self::Choice(Choice::ReturnMemory) => (0.02, 0.02),
            Self::Choice(_) => (0.0, 0.015),
            Self::Start(_) => (0.01, 0.03),
        };
        Belief { mean, deviation }
    }

    fn excludes(self, other: Self) -> bool {
        match (self, other) {
            (Self::Start(_), Self::Start(_)) => true,
            (Self::Choice(one), Self::Choice(other)) => one.excludes(other),
            _ => false,
        }
    }
}

/// A change's runs, less the first design's in the same rounds.
#[derive(Clone, Debug)]
pub(crate) struct Record {
    pub change: Change,
    pub laps: Vec<Lap>,
}

const NO_CHANGE: Lap = Lap { time: 0.0, peak_memory: 0.0, mean_memory: 0.0 };

fn scaled(Lap { time, peak_memory, mean_memory }: Lap, factor: f64) -> Lap {
    Lap {
        time: factor * time,
        peak_memory: factor * peak_memory,
        mean_memory: factor * mean_memory,
    }
}

pub(crate) fn plus(one: Lap, other: Lap) -> Lap {
    Lap {
        time: one.time + other.time,
        peak_memory: one.peak_memory + other.peak_memory,
        mean_memory: one.mean_memory + other.mean_memory,
    }
}

pub(crate) fn less(ours: Lap, theirs: Lap) -> Lap {
    plus(ours, scaled(theirs, -1.0))
}

pub(crate) fn mean_of(laps: &[Lap]) -> Lap {
    scaled(laps.iter().copied().fold(NO_CHANGE, plus), 1.0 / laps.len() as f64)
}

/// The variance of one round's difference in time. All the records share it, so a few rounds show it.
pub(crate) fn noise<'a>(all: impl Iterator<Item = &'a [Lap]>) -> f64 {
    let (mut squares, mut freedom) = (0.0, 0);
    for laps in all.filter(|laps| !laps.is_empty()) {
        let mean = mean_of(laps).time;
        squares += laps.iter().map(|lap| (lap.time - mean).powi(2)).sum::<f64>();
        freedom += laps.len() - 1;
    }
    if freedom == 0 { 1.0 } else { (squares / freedom as f64).max(1e-8) }
}

impl Belief {
    /// Once `mean` has been seen with that variance.
    pub fn after(self, mean: f64, variance: f64) -> Self {
        let (own, seen) = (self.deviation.powi(-2), 1.0 / variance);
        let mean = (own * self.mean + seen * mean) / (own + seen);
        Self { mean, deviation: (own + seen).powf(-0.5) }
    }

    fn cautious(self) -> f64 {
        self.mean + CAUTION * self.deviation
    }
}

/// What is believed of each record's time. Each must have a lap.
///
/// If the first design's runs were unlucky, every change seems to gain. Most changes do little, so
/// together they show that luck, and it is taken out.
pub(crate) fn beliefs(records: &[&Record]) -> Vec<Belief> {
    let of_one_run = noise(records.iter().map(|it| &it.laps[..])) / 2.0;
    let seen = |it: &Record| (mean_of(&it.laps).time, of_one_run / it.laps.len() as f64);
    let rounds = records.iter().map(|it| it.laps.len()).max().unwrap_or(1);
    let unseen = Belief { mean: 0.0, deviation: (of_one_run / rounds as f64).sqrt() };
    let belief = |(index, record): (usize, &&Record)| {
        let others = records.iter().enumerate().filter(|&(other, _)| other != index);
        let luck = others.fold(unseen, |luck, (_, other)| {
            let (prior, (mean, variance)) = (other.change.prior(), seen(other));
            luck.after(mean - prior.mean, variance + prior.deviation.powi(2))
        });
        let (mean, variance) = seen(record);
        record.change.prior().after(mean - luck.mean, variance + luck.deviation.powi(2))
    };
    records.iter().enumerate().map(belief).collect()
}

/// Turns differences from the first design into the goal's cost.
pub(crate) struct Scale {
    pub goal: Goal,
    /// The first design's memory, less the smallest peer's.
    pub over_peers: Lap,
}

impl Scale {
    /// Below 0 is a gain.
    pub fn cost(&self, change: Lap) -> f64 {
        let weighed = |over: f64| self.goal.weigh_beside_peers(over);
        let added = |over: f64, more: f64| weighed(over + more) - weighed(over);
        let peak = added(self.over_peers.peak_memory, change.peak_memory);
        let mean = added(self.over_peers.mean_memory, change.mean_memory);
        self.goal.cost(change.time, peak.midpoint(mean))
    }

    /// Whether more rounds would hardly change which side of the line it falls on.
    pub fn is_decided(&self, laps: &[Lap], belief: Belief) -> bool {
        let cost = self.cost(Lap { time: belief.cautious(), ..mean_of(laps) }) + LEAST_GAIN;
        belief.deviation < NARROW || cost.abs() > SURE * self.goal.cost(belief.deviation, 0.0)
    }

    /// The best set of at most `most` changes, if their effects add up. Each record must have a lap.
    pub fn best_set(&self, records: &[&Record], most: u32) -> Vec<Change> {
        let effect = |(it, belief): (&&Record, Belief)| {
            (it.change, Lap { time: belief.cautious(), ..mean_of(&it.laps) })
        };
        let effects: Vec<(Change, Lap)> =
            records.iter().zip(beliefs(records)).map(effect).collect();
        let members = |set: u32| {
            effects.iter().enumerate().filter(move |(at, _)| set >> at & 1 == 1).map(|(_, it)| it)
        };
        let is_allowed = |&set: &u32| {
            let clashes = |one: Change| members(set).any(|it| it.0 != one && it.0.excludes(one));
            set.count_ones() <= most && !members(set).any(|it| clashes(it.0))
        };
        let cost = |&set: &u32| {
            let all = members(set).map(|it| it.1).fold(NO_CHANGE, plus);
            self.cost(all) + LEAST_GAIN * f64::from(set.count_ones())
        };
        let sets = (0..1 << effects.len()).filter(is_allowed);
        let best = sets.min_by(|one, other| cost(one).total_cmp(&cost(other))).unwrap_or(0);
        members(best).map(|it| it.0).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HUGE: Change = Change::Choice(Choice::HugePages);
    const TINY: Change = Change::Choice(Choice::TinyInBirthOrder);
    const SMALL: Change = Change::Choice(Choice::SmallInBirthOrder);
    const KEEP: Change = Change::Choice(Choice::KeepMemory);

    fn lap(time: f64, memory: f64) -> Lap {
        Lap { time, peak_memory: memory, mean_memory: memory }
    }

    /// Each change has four rounds, which swing by `swing`.
    fn taken(goal: Goal, over_peers: f64, swing: f64, all: &[(Change, f64, f64)]) -> Vec<Change> {
        let record = |&(change, time, memory): &(Change, f64, f64)| Record {
            change,
            laps: [swing, -swing].repeat(2).iter().map(|it| lap(time + it, memory)).collect(),
        };
        let records: Vec<Record> = all.iter().map(record).collect();
        let scale = Scale { goal, over_peers: lap(0.0, over_peers) };
        scale.best_set(&Vec::from_iter(&records), u32::MAX)
    }

    #[test]
    fn it_takes_what_gains_and_only_the_better_of_two_answers() {
        let all = [(HUGE, -0.03, 0.0), (TINY, -0.1, 0.0), (SMALL, -0.2, 0.0), (KEEP, 0.02, 0.0)];
        assert_eq!(taken(Goal::Balanced, -0.1, 0.005, &all), [HUGE, SMALL]);
    }

    #[test]
    fn balance_spends_memory_on_time_only_as_far_as_the_smallest_peer() {
        let all = [(HUGE, -0.04, 0.06), (KEEP, -0.03, 0.06)];
        let with = |goal, over_peers| taken(goal, over_peers, 0.005, &all);
        assert_eq!(with(Goal::Balanced, -0.2), [HUGE, KEEP]);
        assert_eq!(with(Goal::Balanced, -0.05), [HUGE]);
        assert_eq!(with(Goal::Balanced, 0.0), []);
        assert_eq!(with(Goal::Speed, 0.0), [HUGE, KEEP]);
        assert_eq!(with(Goal::Memory, -0.2), []);
    }

    #[test]
    fn balance_gives_up_time_for_memory_only_above_the_smallest_peer() {
        let lean = Change::Choice(Choice::ReturnMemory);
        let with = |over_peers| taken(Goal::Balanced, over_peers, 0.005, &[(lean, 0.02, -0.08)]);
        assert_eq!([with(0.07), with(-0.02)], [vec![lean], vec![]]);
    }

    #[test]
    fn bad_luck_of_the_first_design_does_not_make_every_change_a_gain() {
        let others = [TINY, KEEP, Change::Choice(Choice::LongSpans), Change::Start(1)];
        let all = others.map(|change| (change, -0.06, 0.0));
        assert!(!taken(Goal::Balanced, -0.1, 0.12, &all).contains(&TINY));
    }

    #[test]
    fn a_gain_that_noise_explains_does_not_bring_a_risky_change() {
        let all = [(HUGE, 0.0, 0.0), (SMALL, -0.04, 0.0)];
        assert_eq!(taken(Goal::Balanced, -0.1, 0.25, &all), [HUGE]);
        assert_eq!(taken(Goal::Balanced, -0.1, 0.005, &all), [SMALL]);
    }
}
