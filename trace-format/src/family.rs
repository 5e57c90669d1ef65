//! The traces of one recording: that of the process that the command meant, which leads, and those of
//! the others, which lie beside it as `STEM.*.hst`.

use std::cmp::Reverse;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::reader::origin_at;
use crate::{Error, Origin, Problem, Summary, Trace};

/// A recorder shortens a longer stem in the other traces' names.
pub const LONGEST_STEM_BYTES: usize = 180;
/// One trace stands for workers that have at most about this share of the calls, unless it is alone.
const LARGEST_GROUP: f64 = 0.25;
/// The quietest workers all form one group, once they have at most this share together.
const QUIET_REST: f64 = 0.02;
const MOST_GROUPS: usize = 6;

/// One process of a recording.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Relative {
    /// Where its trace is.
    pub path: PathBuf,
    /// What it was.
    pub origin: Origin,
    /// Its totals.
    pub summary: Summary,
}

/// What a trace stands for among its program's processes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Share {
    /// Whether it is the trace that the user named.
    pub leads: bool,
    /// How many processes, its own included.
    pub processes: usize,
    /// Those of all the program's processes.
    pub program_calls: u64,
    /// Their share of those.
    pub calls: f64,
    /// Their share of the time that all its processes ran.
    pub time: f64,
    /// How many of them ran at once, on average over the recording.
    pub running: f64,
}

impl Share {
    fn whole(summary: &Summary) -> Self {
        let program_calls = summary.calls();
        Self { leads: true, processes: 1, program_calls, calls: 1.0, time: 1.0, running: 1.0 }
    }
}

impl Relative {
    fn of(trace: &Trace) -> Self {
        let (origin, summary) = (trace.origin().clone(), trace.summary().clone());
        Self { path: trace.path().to_owned(), origin, summary }
    }

    fn microseconds(&self) -> u64 {
        self.summary.duration_microseconds.unwrap_or(0).max(1)
    }
}

/// From the start of the first of these processes to the end of the last.
pub fn recording_microseconds(processes: &[Relative]) -> u64 {
    let start = |process: &Relative| process.origin.start_microseconds.unwrap_or(0);
    let ends =
        processes.iter().map(|process| start(process).saturating_add(process.microseconds()));
    ends.max().unwrap_or(0) - processes.iter().map(start).min().unwrap_or(0)
}

fn calls_of(processes: &[Relative]) -> f64 {
    processes.iter().map(|process| process.summary.calls() as f64).sum()
}

fn microseconds_of(processes: &[Relative]) -> f64 {
    processes.iter().map(|process| process.microseconds() as f64).sum()
}

/// Divides workers, the busiest first, into runs of about equally busy ones.
fn groups(mut workers: &[Relative], all_calls: f64) -> Vec<&[Relative]> {
    let mut groups = Vec::new();
    while let Some(first) = workers.first() {
        let is_last =
            groups.len() + 1 == MOST_GROUPS || calls_of(workers) <= QUIET_REST * all_calls;
        let mut calls = 0.0;
        let joins = |next: &&Relative| {
            let has_room = calls < LARGEST_GROUP * all_calls;
            calls += next.summary.calls() as f64;
            is_last || has_room && next.summary.calls() >= first.summary.calls() / 2
        };
        let group;
        (group, workers) = workers.split_at(workers.iter().take_while(joins).count());
        groups.push(group);
    }
    groups
}

/// For half of the time that a group's processes ran, they had no larger heap than this one.
fn typical(group: &[Relative]) -> &Relative {
    let mut by_heap: Vec<&Relative> = group.iter().collect();
    by_heap.sort_by_key(|process| process.summary.peak_live_bytes);
    let mut left = microseconds_of(group) / 2.0;
    let passes_half = |process: &&Relative| {
        left -= process.microseconds() as f64;
        left <= 0.0
    };
    by_heap.into_iter().find(passes_half).expect("no group is empty")
}

impl Trace {
    /// Every process of its recording that has a trace: its own first, and then the busiest first.
    /// A trace that does not lead its recording is alone.
    pub fn relatives(&self) -> Result<Vec<Relative>, Error> {
        let mut all = vec![Relative::of(self)];
        if self.origin().recording.is_some() {
            let unlisted = |error| Problem::Read(error).in_file(self.path());
            for path in namesakes(self.path()).map_err(unlisted)? {
                if origin_at(&path).is_ok_and(|origin| self.is_related_to(&origin)) {
                    all.push(Relative::of(&self.open_alike(&path)?));
                }
            }
        }
        all[1..].sort_by_cached_key(|it| (Reverse(it.summary.calls()), it.path.clone()));
        Ok(all)
    }

    /// Whether that is another process of the same recording. A copy of this trace is not.
    pub fn is_related_to(&self, other: &Origin) -> bool {
        other.recording.is_some()
            && other.recording == self.origin().recording
            && other != self.origin()
    }

    /// This trace, and a few that stand for its workers: the other processes that ran the same file.
    /// The worker with the largest heap is always among them.
    pub fn with_workers(mut self) -> Result<Vec<Self>, Error> {
        let mut all = self.relatives()?;
        let is_worker = |it: &Relative| {
            it.origin.executable == self.origin().executable && it.summary.calls() > 0
        };
        let mut workers: Vec<Relative> = all.drain(1..).filter(is_worker).collect();
        let peak = |&index: &usize| Reverse(workers[index].summary.peak_live_bytes);
        let Some(largest) = (0..workers.len()).min_by_key(peak) else { return Ok(vec![self]) };
        workers[..=largest].rotate_right(1);
        all.extend(workers);
        let (calls, time) = (calls_of(&all), microseconds_of(&all));
        let duration = recording_microseconds(&all).max(1) as f64;
        let share = |group: &[Relative], leads| Share {
            leads,
            processes: group.len(),
            program_calls: calls as u64,
            calls: calls_of(group) / calls,
            time: microseconds_of(group) / time,
            running: microseconds_of(group) / duration,
        };
        let mut traces = Vec::new();
        for group in [&all[1..2]].into_iter().chain(groups(&all[2..], calls)) {
            let mut trace = self.open_alike(&typical(group).path)?;
            trace.share = Some(share(group, false));
            traces.push(trace);
        }
        self.share = Some(share(&all[..1], true));
        traces.insert(0, self);
        Ok(traces)
    }

    /// Each of `traces` [with its workers](Self::with_workers), but for those that another one leads.
    pub fn whole_programs(traces: Vec<Self>) -> Result<Vec<Self>, Error> {
        let is_led = |trace: &Self| {
            let leads = |lead: &Self| {
                lead.is_related_to(trace.origin())
                    && lead.origin().executable == trace.origin().executable
                    && lead.path().parent() == trace.path().parent()
                    && is_named_after(lead.path(), trace.path())
            };
            traces.iter().any(leads)
        };
        let are_led: Vec<bool> = traces.iter().map(is_led).collect();
        let leads = traces.into_iter().zip(are_led).filter(|(_, is_led)| !is_led);
        let families: Result<Vec<_>, _> = leads.map(|(lead, _)| lead.with_workers()).collect();
        Ok(families?.into_iter().flatten().collect())
    }

    /// All of its program, unless it came from [`with_workers`](Self::with_workers).
    pub fn share(&self) -> Share {
        self.share.unwrap_or_else(|| Share::whole(self.summary()))
    }
}

fn is_named_after(lead: &Path, other: &Path) -> bool {
    let stem = lead.file_stem().unwrap_or_default().to_string_lossy();
    let stem = &stem[..stem.floor_char_boundary(LONGEST_STEM_BYTES)];
    let rest = other.file_name().unwrap_or_default().as_bytes().strip_prefix(stem.as_bytes());
    rest.and_then(|rest| rest.strip_suffix(b".hst")).is_some_and(|label| label.starts_with(b"."))
}

fn namesakes(lead: &Path) -> std::io::Result<Vec<PathBuf>> {
    let lead = if lead.is_symlink() { fs::canonicalize(lead)? } else { lead.to_owned() };
    let mut paths = Vec::new();
    for entry in fs::read_dir(lead.with_file_name("."))? {
        let path = lead.with_file_name(entry?.file_name());
        paths.extend(is_named_after(&lead, &path).then_some(path));
    }
    Ok(paths)
}
