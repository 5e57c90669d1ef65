//! What to run, and how to judge it.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use heapsmith_runner::Drive;

use crate::{Input, Metric};

/// Whether the runs of a round are under way at once, and take turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turning {
    /// If a watched run shows that copies of the program cannot get in each other's way.
    Auto,
    /// The user knows that they cannot.
    Always,
    /// Each run ends before the next starts.
    Never,
}

/// A program and how to judge it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Plan {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// Where the program and its client run, if not in this process's folder.
    pub folder: Option<PathBuf>,
    /// Added to the environment of the program and its client.
    pub variables: Vec<(OsString, OsString)>,
    /// What each run reads.
    pub input: Input,
    /// For a server: how to put it to work.
    pub drive: Option<Drive>,
    /// A figure to take from the output of the program, or of its client.
    pub metric: Option<Metric>,
    /// Untimed rounds.
    pub warm_up: NonZero<usize>,
    /// Timed rounds, at least two. By default as many as fit into the `budget`, from 6 to 200.
    pub rounds: Option<usize>,
    /// For all the timed rounds together.
    pub budget: Duration,
    /// Turns cancel most of a shared machine's noise.
    pub turning: Turning,
    /// Go on even if the program fails under the first allocator.
    pub allows_failure: bool,
    /// Leave out a contender that the program uses already.
    pub skips_duplicates: bool,
    /// Whether to hold each run's output to the baseline's.
    pub compares_output: bool,
    /// Whether one contender, the challenger, will also be compared with each of the others.
    pub has_challenger: bool,
    /// Without `rounds`: spend them on the second contender and its closest rivals, and stop once those
    /// are told apart. The second must be the challenger.
    pub stops_early: bool,
    /// Hears what should not wait until the end.
    pub warn: fn(&str),
}

impl Plan {
    /// One round of warm-up, and about 20 seconds of timed ones.
    pub fn new(command: Vec<OsString>, input: Input) -> Self {
        Self {
            command,
            folder: None,
            variables: Vec::new(),
            input,
            drive: None,
            metric: None,
            warm_up: NonZero::<usize>::MIN,
            rounds: None,
            budget: Duration::from_secs(20),
            turning: Turning::Auto,
            allows_failure: false,
            skips_duplicates: false,
            compares_output: true,
            has_challenger: false,
            stops_early: false,
            warn: |_| (),
        }
    }

    /// Gives a command the plan's folder and variables.
    pub fn situate<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        command.envs(self.variables.iter().cloned())
    }

    /// How many ratios the results of so many allocators can be asked for.
    pub(crate) fn comparisons(&self, allocators: usize) -> usize {
        let peers = if self.has_challenger { allocators.saturating_sub(2) } else { 0 };
        (allocators - 1 + peers)
            * (crate::Figure::ALWAYS_TAKEN.len() + usize::from(self.metric.is_some()))
    }
}
