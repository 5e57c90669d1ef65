//! Finds the ring of each process that the command starts, and drains them all into traces.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use heapsmith_trace::{Error, Origin};
use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};

use crate::choice::{Process, meant, note_progress};
use crate::finisher::Finisher;
use crate::numbering::Numbering;
use crate::outputs::Outputs;
use crate::ring::{Flag, Kind, Ring};
use crate::{Accesses, Options};

/// A ring takes several times this long to fill at the fastest rate of calls.
const PAUSE: Duration = Duration::from_micros(300);
/// Reading right behind the writer would pull its cache lines away on every call.
const RECORDS_WORTH_A_PASS: u64 = 4096;
/// At most this much of a recording is lost if heapsmith is killed.
const FLUSH_INTERVAL: Duration = Duration::from_millis(200);
const SILENCE_WORTH_A_WORD: Duration = Duration::from_secs(2);
const MOST_LAUNCHED: usize = 1000;

/// What the user should hear before the program ends.
pub(crate) enum Alarm<'a> {
    NothingYet,
    Stopped(&'a Error),
}

pub(crate) struct Collected {
    /// In the order in which they started.
    pub processes: Vec<Process>,
    pub outputs: Outputs,
    /// Programs that those set out to run.
    pub launched: BTreeSet<PathBuf>,
    /// Processes that could not make a ring.
    pub failed_processes: usize,
    /// Processes whose traces could not be written to their ends.
    pub write_errors: Vec<(usize, Error)>,
    pub stacks_unavailable: bool,
    /// A window's process has closed its ring, since that stayed full.
    pub was_given_up: bool,
}

struct Source {
    process: usize,
    ring: Ring,
    /// The look at the folder before the one that found it.
    start: Instant,
    /// In microseconds since then.
    latest_look: u64,
    /// Absent until there is something to store.
    numbering: Option<Numbering>,
}

struct Collector<'a> {
    collected: Collected,
    sources: Vec<Source>,
    /// The latest process with each id.
    by_id: HashMap<u32, usize>,
    unreadable_rings: usize,
    /// Tells this recording's traces from others.
    id: String,
    start: Instant,
    latest_listing: Instant,
    options: &'a Options,
    joined: Option<&'a Origin>,
    finisher: Finisher,
    alarm: &'a dyn Fn(Alarm),
}

/// Runs until the command `has_ended`. For a window, `joined` is its process, which will be the first.
pub(crate) fn collect(
    folder: &Path,
    outputs: Outputs,
    options: &Options,
    joined: Option<&Origin>,
    has_ended: &AtomicBool,
    alarm: &dyn Fn(Alarm),
) -> Result<Collected> {
    let collected = Collected {
        processes: Vec::from_iter(
            joined.cloned().map(|origin| Process { origin, ..Process::default() }),
        ),
        outputs,
        launched: BTreeSet::new(),
        failed_processes: 0,
        write_errors: Vec::new(),
        stacks_unavailable: false,
        was_given_up: false,
    };
    let mut collector = Collector {
        collected,
        sources: Vec::new(),
        by_id: HashMap::new(),
        unreadable_rings: 0,
        id: format!("{:016x}", RandomState::new().hash_one(folder)),
        start: Instant::now(),
        latest_listing: Instant::now(),
        options,
        joined,
        finisher: Finisher::start(),
        alarm,
    };
    let (mut flushed, mut silent_since) = (Instant::now(), Some(Instant::now()));
    loop {
        let last_pass = has_ended.load(Ordering::Acquire);
        let flush = flushed.elapsed() >= FLUSH_INTERVAL;
        collector.find_rings(folder).context("cannot list the recorder's folder")?;
        let records = collector.drain_all(last_pass, flush);
        if last_pass || collector.collected.was_given_up && collector.sources.is_empty() {
            break;
        }
        let Collected { processes, outputs, .. } = &mut collector.collected;
        if (flush || records > 0 && outputs.shows_none())
            && let Some(index) = joined.map_or_else(|| meant(processes), |_| Some(0))
        {
            // Tried again at the end, when a failure counts.
            let _ = outputs.show(index);
        }
        if flush {
            flushed = Instant::now();
        }
        if processes.is_empty()
            && silent_since.take_if(|since| since.elapsed() > SILENCE_WORTH_A_WORD).is_some()
        {
            alarm(Alarm::NothingYet);
        }
        if records < RECORDS_WORTH_A_PASS {
            std::thread::sleep(PAUSE);
        }
    }
    collector.collected.write_errors.extend(collector.finisher.wait());
    Ok(collector.collected)
}

impl Collector<'_> {
    /// Rings are named `TIME-PID.ring`; without the extension, one is a draft that was not finished.
    fn find_rings(&mut self, folder: &Path) -> std::io::Result<()> {
        let (mut rings, mut drafts) = (Vec::new(), 0);
        let since = std::mem::replace(&mut self.latest_listing, Instant::now());
        for entry in fs::read_dir(folder)? {
            let name = entry?.file_name();
            if name.as_bytes().ends_with(b".ring") {
                rings.push(name);
            } else if name.as_bytes()[0].is_ascii_digit() {
                drafts += 1;
            }
        }
        rings.sort();
        for name in rings {
            if self.sources.is_empty() {
                // Each ring needs a descriptor. The program has started, and keeps its own limit.
                let _ = getrlimit(RLIMIT_NOFILE)
                    .and_then(|(_, most)| setrlimit(RLIMIT_NOFILE, most, most));
            }
            match Ring::take(&folder.join(name)) {
                Ok(ring) => self.admit(ring, since),
                Err(_) => self.unreadable_rings += 1,
            }
        }
        self.collected.failed_processes = drafts + self.unreadable_rings;
        Ok(())
    }

    fn admit(&mut self, ring: Ring, start: Instant) {
        let processes = &mut self.collected.processes;
        let mut origin = Origin::new(ring.command(), self.options.tracer.into());
        (origin.process_id, origin.forked) = (Some(ring.process_id()), ring.has(Flag::Forked));
        (origin.parent_id, origin.recording) = (Some(ring.parent_id()), Some(self.id.clone()));
        origin.executable = Some(ring.executable().to_string_lossy().into_owned());
        origin.start_microseconds = Some((start - self.start).as_micros() as u64);
        origin.window = self.joined.and_then(|joined| joined.window);
        if self.joined.is_some() && !origin.forked {
            processes[0].origin.recording = origin.recording;
            let start = self.start;
            return self.sources.push(Source {
                process: 0,
                ring,
                start,
                latest_look: 0,
                numbering: None,
            });
        }
        let same_id = self.by_id.insert(ring.process_id(), processes.len());
        let predecessor = same_id.filter(|_| !origin.forked);
        if let Some(predecessor) = predecessor {
            processes[predecessor].replaced = true;
        }
        let parent = predecessor
            .or(self.by_id.get(&ring.parent_id()).copied())
            .filter(|&parent| parent < processes.len());
        let process = processes.len();
        processes.push(Process {
            origin,
            executable: ring.executable(),
            parent,
            is_driven: self.options.drive.is_some(),
            ..Process::default()
        });
        self.sources.push(Source { process, ring, start, latest_look: 0, numbering: None });
    }

    /// Returns the number of records.
    fn drain_all(&mut self, last_pass: bool, flush: bool) -> u64 {
        let mut records = 0;
        for mut source in std::mem::take(&mut self.sources) {
            let gone = source.ring.writer_has_gone();
            let calls_before = self.collected.processes[source.process].summary.calls();
            let drained = self.drain(&mut source, gone || last_pass, flush);
            note_progress(&mut self.collected.processes, source.process, calls_before, gone);
            match drained {
                Ok(count) => records += count,
                Err(error) => {
                    if self.collected.write_errors.is_empty() {
                        (self.alarm)(Alarm::Stopped(&error));
                    }
                    self.collected.write_errors.push((source.process, error));
                    continue;
                }
            }
            if !(gone || last_pass) {
                self.sources.push(source);
            } else if let Some(Numbering { mut writer, .. }) = source.numbering {
                let gave_up = source.ring.has(Flag::GaveUp);
                self.collected.was_given_up |= gave_up;
                // A process is meant to outlive a window.
                if gave_up || !gone && self.joined.is_none() {
                    writer.mark_truncated();
                    self.collected.processes[source.process].summary.truncated = true;
                }
                self.finisher.finish(source.process, writer);
            }
        }
        records
    }

    fn drain(&mut self, source: &mut Source, last: bool, flush: bool) -> Result<u64, Error> {
        let Collected { processes, outputs, launched, stacks_unavailable, .. } =
            &mut self.collected;
        let process = &mut processes[source.process];
        let (now, waiting) = (source.start.elapsed().as_micros() as u64, source.ring.waiting());
        let before = std::mem::replace(&mut source.latest_look, now);
        source.numbering.iter_mut().for_each(|numbering| numbering.clock.look(now, waiting));
        let drained = source.ring.drain(last, |record, text| match &mut source.numbering {
            _ if record.kind == Kind::Launch => {
                if launched.len() < MOST_LAUNCHED {
                    launched.insert(OsStr::from_bytes(text).into());
                }
                Ok(())
            }
            Some(numbering) => numbering.add(record, text),
            none => {
                let writer = outputs.start(source.process, process)?;
                let has_accesses = self.options.accesses != Accesses::None;
                let numbering = none.insert(Numbering::new(writer, has_accesses));
                numbering.clock.look(before, 0);
                numbering.clock.look(now, waiting);
                numbering.add(record, text)
            }
        });
        process.reports = source.ring.has(Flag::Reported);
        *stacks_unavailable |= source.ring.has(Flag::NoStacks);
        let Some(numbering) = &mut source.numbering else { return drained };
        if (flush || last) && numbering.writer.summary().allocator.is_none() {
            numbering.writer.set_allocator(source.ring.allocator());
        }
        let settle = if last { Numbering::reach_latest_look } else { Numbering::settle };
        let drained = drained.and_then(|count| settle(numbering).map(|()| count));
        if !last && self.joined.is_none() {
            numbering.look_at_large_blocks(source.ring.process_id());
        }
        process.summary = numbering.writer.summary().clone();
        let count = drained?;
        if flush {
            numbering.writer.flush()?;
        }
        Ok(count)
    }
}
