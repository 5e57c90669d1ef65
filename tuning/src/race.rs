//! Tries each change of kind on the real program, and takes those that pay.
//!
//! Each runs alone against the first design, until it is known to pay or not to. The best set then
//! has to hold its own against the best single change.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use heapsmith_bench::{Estimate, Heats, Lap, Plan};
use heapsmith_simulator::{Contender, Progress};
use heapsmith_synth::{Choice, Design, LIBRARY_FILE, Synthesis, Target, generate};
use heapsmith_trace::Trace;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::odds::{Belief, Change, Record, Scale, beliefs, less, mean_of, noise, plus};

/// Of the race's time, for the changes alone.
const FIRST_SHARE: f64 = 0.8;
/// Fewer would not show the noise. The second number is for a program too slow for the budget.
const LEAST_ROUNDS: [usize; 2] = [4, 2];
const MOST_ROUNDS: usize = 60;
/// The set is given up only if it is this many standard deviations behind.
const BEHIND: f64 = 1.5;

/// What one change did by itself, over the search's design. Chance flatters those that were taken.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gain {
    /// In a few words.
    pub change: String,
    /// Whether the generated allocator has it.
    pub taken: bool,
    /// That it ran.
    pub rounds: usize,
    /// The ratio of times, with its 95 % interval.
    pub time: Option<Estimate>,
    /// The ratio of mean memory.
    pub memory: Option<f64>,
    /// Why it dropped out, if the program failed on it.
    pub failure: Option<String>,
}

/// A design, compiled.
struct Entrant(TempDir);

impl Entrant {
    fn library(&self) -> Option<PathBuf> {
        Some(self.0.path().join(LIBRARY_FILE))
    }
}

/// A change, with how it has fared.
struct Runner {
    entrant: Entrant,
    record: Record,
    failure: Option<String>,
}

pub(crate) struct Race<'a> {
    pub plan: &'a Plan,
    pub budget: Duration,
    pub synthesis: &'a Synthesis,
    /// What the designs were made from.
    pub traces: &'a [Trace],
    /// Real ones. Their memory sets the price of ours.
    pub peers: &'a [Contender],
    pub progress: Progress<'a>,
}

impl Race<'_> {
    fn design_with(&self, changes: &[Change]) -> Design {
        let (mut start, mut choices) = (0, Vec::new());
        for change in changes {
            match *change {
                Change::Start(index) => start = index,
                Change::Choice(choice) => choices.push(choice),
            }
        }
        self.synthesis.starts[start].1.with(&choices)
    }

    fn name_of(&self, change: Change) -> String {
        match change {
            Change::Start(index) => self.synthesis.starts[index].0.clone(),
            Change::Choice(choice) => choice.name().to_owned(),
        }
    }

    /// Returns the design that won, and what each change did.
    pub fn run(&self) -> Result<(Design, Vec<Gain>)> {
        let (first, traces) = (self.design_with(&[]), self.traces);
        let starts = (1..self.synthesis.starts.len()).map(Change::Start);
        let changes = Choice::ALL.map(Change::Choice).into_iter().chain(starts);
        let designs: Vec<(Change, Design)> =
            changes.map(|it| (it, self.design_with(&[it]))).filter(|it| it.1 != first).collect();
        let runner = |(change, design): &(Change, Design)| {
            let record = Record { change: *change, laps: Vec::new() };
            Ok(allowed(design.clone(), traces)?.map(|entrant| Runner {
                entrant,
                record,
                failure: None,
            }))
        };
        (self.progress)("compiling", 0.0);
        let (first, mut runners, at_once) =
            (compiled(&first)?, Vec::new(), 2 * rayon::current_num_threads());
        for (index, some) in designs.chunks(at_once).enumerate() {
            (self.progress)("compiling", (1 + index * at_once) as f64 / (1 + designs.len()) as f64);
            let more: Vec<Option<Runner>> = some.par_iter().map(runner).collect::<Result<_>>()?;
            runners.extend(more.into_iter().flatten());
        }

        let mut heats = Heats::new(self.plan, (runners.len() + 1).max(self.peers.len() + 2))?;
        let start = Instant::now();
        let taken = match self.scale(&mut heats, &first)? {
            // The verdict will say what is wrong.
            None => Vec::new(),
            Some(scale) => {
                self.run_singly(&mut heats, &first, &mut runners, &scale, start)?;
                self.best_set(&mut heats, &runners, &scale, start)?
            }
        };
        let gain = |Runner { record: Record { change, laps }, failure, .. }: Runner| Gain {
            change: self.name_of(change),
            taken: taken.contains(&change),
            rounds: laps.len(),
            time: Estimate::of(&Vec::from_iter(laps.iter().map(|lap| lap.time.exp()))),
            memory: (!laps.is_empty()).then(|| mean_of(&laps).mean_memory.exp()),
            failure,
        };
        Ok((self.design_with(&taken), runners.into_iter().map(gain).collect()))
    }

    /// Memory is steady enough for one round. None if the program fails on the first design.
    fn scale(&self, heats: &mut Heats, first: &Entrant) -> Result<Option<Scale>> {
        let peers = self.peers.iter().map(Contender::preload);
        let libraries: Vec<Option<PathBuf>> =
            [Ok(first.library()), Ok(None)].into_iter().chain(peers).collect::<Result<_>>()?;
        let mut laps = heats.round(&libraries)?;
        let Ok(ours) = laps.remove(0) else { return Ok(None) };
        let least = |figure: fn(&Lap) -> f64| {
            laps.iter().flatten().map(figure).reduce(f64::min).unwrap_or(figure(&ours))
        };
        let (peak_memory, mean_memory) = (least(|it| it.peak_memory), least(|it| it.mean_memory));
        let over_peers = less(ours, Lap { time: ours.time, peak_memory, mean_memory });
        Ok(Some(Scale { goal: self.synthesis.design.goal, over_peers }))
    }

    /// Whether a stage that has had so many rounds may have another.
    fn has_time(&self, rounds: usize, start: Instant, share: f64) -> bool {
        let spent = start.elapsed().div_duration_f64(self.budget);
        (self.progress)("racing", spent.min(1.0));
        match self.plan.rounds {
            Some(most) => rounds < most.min(MOST_ROUNDS),
            None => rounds < LEAST_ROUNDS[1] || (spent < share && rounds < MOST_ROUNDS),
        }
    }

    fn run_singly(
        &self,
        heats: &mut Heats,
        first: &Entrant,
        runners: &mut [Runner],
        scale: &Scale,
        start: Instant,
    ) -> Result<()> {
        for rounds in (0..).take_while(|&rounds| self.has_time(rounds, start, FIRST_SHARE)) {
            let mut open: Vec<&mut Runner> =
                runners.iter_mut().filter(|it| it.failure.is_none()).collect();
            if rounds >= LEAST_ROUNDS[0] {
                let mut beliefs =
                    beliefs(&Vec::from_iter(open.iter().map(|it| &it.record))).into_iter();
                open.retain(|it| {
                    beliefs.next().is_some_and(|belief| !scale.is_decided(&it.record.laps, belief))
                });
            }
            if open.is_empty() {
                break;
            }
            let entrants = [first].into_iter().chain(open.iter().map(|it| &it.entrant));
            let mut laps = heats.round(&Vec::from_iter(entrants.map(Entrant::library)))?;
            let Ok(usual) = laps.remove(0) else { break };
            for (runner, lap) in open.iter_mut().zip(laps) {
                match lap {
                    Ok(lap) => runner.record.laps.push(less(lap, usual)),
                    Err(failure) => runner.failure = Some(failure),
                }
            }
        }
        Ok(())
    }

    fn best_set(
        &self,
        heats: &mut Heats,
        runners: &[Runner],
        scale: &Scale,
        start: Instant,
    ) -> Result<Vec<Change>> {
        let sound = runners.iter().filter(|it| it.failure.is_none() && !it.record.laps.is_empty());
        let records: Vec<&Record> = sound.map(|it| &it.record).collect();
        let noise = noise(records.iter().map(|it| &it.laps[..]));
        let [set, single] = [u32::MAX, 1].map(|most| scale.best_set(&records, most));
        let rival = runners.iter().find(|it| single == [it.record.change]);
        let (Some(rival), true) = (rival, set.len() > 1) else { return Ok(set) };
        let Some(together) = allowed(self.design_with(&set), self.traces)? else {
            return Ok(single);
        };

        let over_peers = plus(scale.over_peers, mean_of(&rival.record.laps));
        let scale = Scale { over_peers, ..*scale };
        let mut laps = Vec::new();
        while laps.len() < 2 * LEAST_ROUNDS[0] && self.has_time(laps.len(), start, 1.0) {
            match heats.round(&[together.library(), rival.entrant.library()])?[..] {
                [Ok(ours), Ok(theirs)] => laps.push(less(ours, theirs)),
                _ => return Ok(single),
            }
        }
        let Belief { mean, deviation } = Belief { mean: 0.0, deviation: 1.0 }
            .after(mean_of(&laps).time, noise / laps.len() as f64);
        let at_best = Lap { time: mean - BEHIND * deviation, ..mean_of(&laps) };
        Ok(if scale.cost(at_best) > 0.0 { single } else { set })
    }
}

fn compiled(design: &Design) -> Result<Entrant> {
    let folder = TempDir::with_prefix("heapsmith-")
        .context("cannot make a temporary folder (see TMPDIR)")?;
    generate(design, Target::Linux, folder.path())?;
    Ok(Entrant(folder))
}

/// None if it would pass the limit on memory, or on the number of classes.
fn allowed(design: Design, traces: &[Trace]) -> Result<Option<Entrant>> {
    let is_allowed = design.check().is_ok() && design.keeps_to_limit(traces)?;
    is_allowed.then(|| compiled(&design)).transpose()
}
