//! Rounds whose entrants the caller picks one round at a time. They serve to choose, and prove nothing.

use std::path::{Path, PathBuf};

use anyhow::Result;
use heapsmith_simulator::Contender;

use crate::Plan;
use crate::rounds::checked_run;
use crate::run::{Run, Runner};

/// One run, as costs: the logarithms of figures of which less is better.
#[derive(Clone, Copy, Debug)]
pub struct Lap {
    /// In halves CPU time, and the metric or else wall time.
    pub time: f64,
    /// Resident.
    pub peak_memory: f64,
    /// Of the largest process, or of them all if that is more.
    pub mean_memory: f64,
}

/// A program that is ready for rounds.
pub struct Heats<'a> {
    runner: Runner<'a>,
    /// How the program fails as it is, if it does.
    expected: Option<String>,
}

impl<'a> Heats<'a> {
    /// For rounds of at most so many entrants. It fails as [`Plan::try_out`] does.
    pub fn new(plan: &'a Plan, most_entrants: usize) -> Result<Self> {
        let mut runner = Runner::new(plan)?;
        let alone = checked_run(&mut runner, &Contender::current())?;
        runner.consider_turns(None, &alone, most_entrants)?;
        Ok(Self { runner, expected: alone.failure })
    }

    /// One run with each of these preloaded. A run that fails gives the reason.
    pub fn round(&mut self, libraries: &[Option<PathBuf>]) -> Result<Vec<Result<Lap, String>>> {
        let libraries: Vec<Option<&Path>> = libraries.iter().map(Option::as_deref).collect();
        let runs = self.runner.round(&libraries)?;
        Ok(runs.into_iter().map(|run| self.lap(run)).collect())
    }

    fn lap(&self, run: Run) -> Result<Lap, String> {
        let usage = run.usage.filter(|_| run.failure == self.expected);
        let usage = usage.ok_or(run.failure.unwrap_or("it succeeded, unlike the first".into()))?;
        let is_cost = self.runner.plan.metric.as_ref().is_some_and(|it| it.lower_is_better);
        let speed = match run.metric.transpose().map_err(|error| error.to_string())? {
            Some(metric) if is_cost => metric.ln(),
            Some(metric) => -metric.ln(),
            None => usage.wall_seconds.ln(),
        };
        Ok(Lap {
            time: speed.midpoint(usage.cpu_seconds.ln()),
            peak_memory: usage.resident_bytes.ln(),
            mean_memory: usage.mean_resident_bytes.max(usage.mean_proportional_bytes).ln(),
        })
    }
}
