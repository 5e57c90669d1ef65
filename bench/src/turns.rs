//! Rounds in which all the runs are under way at once, and take turns.
//!
//! A shared machine's speed drifts by a tenth or more within a second, so runs that follow each other
//! meet different machines. Here only one runs at any moment, for a turn that is much shorter than
//! that, but much longer than it takes to refill a core's caches.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use heapsmith_runner::{Group, memory_file, memory_file_with, path_of};
use heapsmith_simulator::available_bytes;
use nix::sched::sched_getcpu;
use rand::seq::SliceRandom;

use crate::meter::Company;
use crate::run::{Run, Runner, Setup};
use crate::{Turning, in_shuffled_rounds};

const CLOCK: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/clock"));
const TURN: Duration = Duration::from_millis(25);
pub(crate) const MOST_COPIES: usize = 32;
/// Of its wall time, on a core. A program that waits would get its waiting done during its pauses.
const LEAST_BUSY_SHARE: f64 = 0.8;
const MOST_BUSY_ON_ONE: f64 = 1.05;
/// The copies may take this share of the memory that is left. An allocator may double their size.
const MOST_MEMORY_SHARE: f64 = 0.4;

pub(crate) struct Turns {
    clock: File,
    /// Each core has noise of its own, so a program that needs only one always gets the same.
    cpu: Option<i64>,
}

/// One run of a round.
struct Copy {
    command: Command,
    setup: Setup,
    /// A `struct pauses` of `c/pauses.h`.
    pauses: File,
    paused: Duration,
    /// Once it has started, with the end of its latest turn.
    running: Option<(Group, Instant)>,
}

impl Copy {
    /// Returns whether it needs another.
    fn take_turn(&mut self) -> Result<bool> {
        let mut group = match self.running.take() {
            Some((mut group, stopped)) => {
                self.paused += stopped.elapsed();
                self.pauses.write_all_at(&(self.paused.as_nanos() as i64).to_ne_bytes(), 0)?;
                group.set_paused(false);
                group
            }
            None => Group::spawn(&mut self.command)?,
        };
        std::thread::sleep(TURN);
        group.set_paused(true);
        let stopped = Instant::now();
        // A meter that was stopped just before its end finishes in its next turn.
        self.running = group.status()?.is_none().then_some((group, stopped));
        Ok(self.running.is_some())
    }
}

impl Runner<'_> {
    /// Has so many `copies` take turns from now on, if the plan and the program allow it. `alone` is a
    /// run on the baseline, whose library that is. Returns the reason if they do not.
    pub fn consider_turns(
        &mut self,
        library: Option<&Path>,
        alone: &Run,
        copies: usize,
    ) -> Result<Option<String>> {
        match (self.obstacle(library, alone, copies)?, self.plan.turning) {
            (Some(obstacle), Turning::Always) => bail!("the runs cannot take turns: {obstacle}"),
            (obstacle, _) => Ok(obstacle.map(str::to_owned)),
        }
    }

    fn obstacle(
        &mut self,
        library: Option<&Path>,
        alone: &Run,
        copies: usize,
    ) -> Result<Option<&'static str>> {
        let (plan, usage) = (self.plan, alone.usage.context("the first run was cut short")?);
        let all_bytes = copies as f64 * usage.resident_bytes.max(usage.mean_proportional_bytes);
        let is_forced = plan.turning == Turning::Always;
        let obstacles = [
            (plan.turning == Turning::Never, "they were told not to"),
            (plan.drive.is_some(), "it is a server"),
            (plan.metric.is_some(), "its metric may count the pauses"),
            (!(2..=MOST_COPIES).contains(&copies), "there are too few or too many allocators"),
            (!is_forced && usage.wall_seconds < TURN.as_secs_f64(), "it ends within one turn"),
            (
                !is_forced && usage.cpu_seconds < LEAST_BUSY_SHARE * usage.wall_seconds,
                "it spends time waiting",
            ),
            (
                all_bytes > MOST_MEMORY_SHARE * available_bytes()? as f64,
                "the copies might not fit in memory",
            ),
            (plan.input.open_apart().is_err(), "its input cannot be opened again"),
        ];
        if let Some((_, obstacle)) = obstacles.into_iter().find(|(applies, _)| *applies) {
            return Ok(Some(obstacle));
        }

        let (mut command, setup) = self.prepare(library, None, Company::Watched, 1)?;
        self.await_end(Group::spawn(&mut command)?)?;
        let watched = self.conclude(&setup, Ok(self.ending(&setup.meter)))?;
        let has_threads = match setup.meter.conduct().filter(|_| watched.failure == alone.failure) {
            None => return Ok(Some("its system calls could not be watched")),
            Some(it) if it.leaves_group => return Ok(Some("it starts a process group of its own")),
            Some(it) if it.shares && !is_forced => {
                return Ok(Some(
                    "it writes files or uses sockets; if copies of it can safely run at once, pass --turns always",
                ));
            }
            Some(it) => it.has_threads,
        };
        let needs_one_core =
            !has_threads && usage.cpu_seconds < MOST_BUSY_ON_ONE * usage.wall_seconds;
        let cpu = needs_one_core.then(sched_getcpu).transpose()?.map(|cpu| cpu as i64);

        // This also has the system find memory for all the copies before any is timed.
        let clock =
            memory_file_with("heapsmith-clock", CLOCK).context("cannot unpack the clock")?;
        self.turns = Some(Turns { clock, cpu });
        let is_unchanged = |run: &Run| {
            let ratio = run.usage.map_or(0.0, |it| it.wall_seconds / usage.wall_seconds);
            run.failure == alone.failure && (is_forced || ratio > 0.5)
        };
        if !self.round(&vec![library; copies])?.iter().all(is_unchanged) {
            self.turns = None;
        }
        Ok(self.turns.is_none().then_some("it notices the pauses"))
    }

    /// One run on each of the libraries, in a new random order. They are returned in the order given.
    pub fn round(&mut self, libraries: &[Option<&Path>]) -> Result<Vec<Run>> {
        let Some(Turns { clock, cpu }) = &self.turns else {
            let runs = in_shuffled_rounds(1, libraries, |&library| self.run(library, false))?;
            return Ok(runs.into_iter().flatten().collect());
        };
        let count = libraries.len();
        let prepare = |&library: &Option<&Path>| {
            let pauses = memory_file("heapsmith-pauses")?;
            pauses.write_all_at(
                [0, count as i64, cpu.unwrap_or(-1)].map(i64::to_ne_bytes).as_flattened(),
                0,
            )?;
            let setting = format!("HEAPSMITH_PAUSES={}", path_of(&pauses).display());
            let helper = Some((path_of(clock), setting.into()));
            let (command, setup) =
                self.prepare(library, helper, Company::Pauses(&pauses), count as u32)?;
            Ok(Copy { command, setup, pauses, paused: Duration::ZERO, running: None })
        };
        let mut copies: Vec<Copy> = libraries.iter().map(prepare).collect::<Result<_>>()?;

        let mut waiting: Vec<&mut Copy> = copies.iter_mut().collect();
        waiting.shuffle(&mut rand::rng());
        while !waiting.is_empty() && !self.interrupts.any_arrived() {
            let next = waiting.remove(0);
            if next.take_turn()? {
                waiting.push(next);
            }
        }
        for (mut group, _) in copies.iter_mut().filter_map(|copy| copy.running.take()) {
            group.set_paused(false);
            group.dismiss(&mut self.interrupts)?;
        }
        let conclude =
            |Copy { setup, .. }: &Copy| self.conclude(setup, Ok(self.ending(&setup.meter)));
        copies.iter().map(conclude).collect()
    }
}
