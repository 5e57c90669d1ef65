//! Tells what a site goes on adding to the heap from what it made once.
//!
//! A trace is cut into equal stretches, measured half in calls and half in time. By calls alone a
//! large set-up would fill most of it, and by time alone an idle start would. It is cut by time alone
//! too, for a leak that only a wait or a burst of calls follows.

use heapsmith_trace::Summary;
use serde::Serialize;

const STRETCHES: usize = 16;
/// Steady growth shows in at least so many stretches, and in one of the last few.
const LEAST_RISES: usize = 5;
const LAST_STRETCHES: usize = 3;
/// A rise counts if it is at least one part in so many of all that stays.
const RISE_PARTS: u64 = 64;

/// How a site came by the bytes that it never freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Growth {
    /// Bit by bit, and still near the end.
    Steady,
    /// In a few steps, or it has long stopped.
    OneTime,
}

/// The live bytes by site, at the end of each stretch.
struct Stretches {
    /// How much of the measure is calls. The rest is time.
    weight_of_calls: f64,
    /// The calls with which the present stretch ends, unless time passes.
    due_calls: u64,
    /// Each with the calls so far.
    ends: Vec<(u64, Vec<u64>)>,
}

impl Stretches {
    fn plan(&mut self, all_calls: u64, share_of_time: Option<f64>) {
        let (end, weight) = ((self.ends.len() + 1) as f64 / STRETCHES as f64, self.weight_of_calls);
        let left = end - (1.0 - weight) * share_of_time.unwrap_or(end);
        self.due_calls = match left {
            _ if end >= 1.0 => u64::MAX,
            ..=0.0 => 0,
            _ => (left / weight * all_calls as f64) as u64,
        };
    }
}

pub(crate) struct History {
    all_calls: u64,
    all_microseconds: Option<u64>,
    share_of_time: Option<f64>,
    /// By both measures together, and then by time alone if there is a clock.
    cuts: Vec<Stretches>,
}

impl History {
    pub fn new(summary: &Summary) -> Self {
        Self::of(summary.calls(), summary.duration_microseconds.filter(|&it| it > 0))
    }

    fn of(all_calls: u64, all_microseconds: Option<u64>) -> Self {
        let weights = [0.5].into_iter().chain(all_microseconds.map(|_| 0.0));
        let cut = |weight_of_calls| Stretches { weight_of_calls, due_calls: 0, ends: Vec::new() };
        let cuts = weights.map(cut).collect();
        let mut history = Self { all_calls, all_microseconds, share_of_time: None, cuts };
        history.reach_time(0);
        history
    }

    pub fn reach_time(&mut self, microseconds: u64) {
        self.share_of_time = self.all_microseconds.map(|all| microseconds as f64 / all as f64);
        self.cuts.iter_mut().for_each(|cut| cut.plan(self.all_calls, self.share_of_time));
    }

    /// `live_bytes` are by site.
    #[inline]
    pub fn note(&mut self, calls: u64, live_bytes: &[u64]) {
        for cut in &mut self.cuts {
            while calls >= cut.due_calls {
                cut.ends.push((calls, live_bytes.to_vec()));
                cut.plan(self.all_calls, self.share_of_time);
            }
        }
    }

    pub fn growth(&self, site: usize, final_bytes: u64) -> Option<Growth> {
        let is_steady = self.cuts.iter().any(|cut| {
            let mut ends =
                Vec::from_iter(cut.ends.iter().map(|(calls, live)| (*calls, live[site])));
            if cut.weight_of_calls == 0.0 {
                // A stretch with no calls does not show that anything has stopped.
                ends.dedup();
            }
            rises_steadily(ends.iter().map(|end| end.1), final_bytes)
        });
        (final_bytes > 0).then_some(if is_steady { Growth::Steady } else { Growth::OneTime })
    }
}

/// Only the bytes that a site never again falls below have stayed.
fn rises_steadily(ends: impl DoubleEndedIterator<Item = u64>, final_bytes: u64) -> bool {
    let mut floor = final_bytes;
    let rises_from_last = Vec::from_iter(ends.rev().chain([0]).map(|bytes| {
        let rise = floor.saturating_sub(bytes);
        floor -= rise;
        rise > final_bytes / RISE_PARTS
    }));
    rises_from_last.iter().filter(|&&rose| rose).count() >= LEAST_RISES
        && rises_from_last[..LAST_STRETCHES].contains(&true)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A phase has its calls, its microseconds, and the bytes that each call leaves.
    fn growth(phases: &[(u64, u64, u64)]) -> Option<Growth> {
        let all_microseconds = phases.iter().map(|it| it.1).sum();
        let mut history = History::of(phases.iter().map(|it| it.0).sum(), Some(all_microseconds));
        let (mut calls, mut start, mut live) = (0, 0, 0);
        for &(count, microseconds, bytes) in phases {
            for call in 0..count {
                history.reach_time(start + microseconds * call / count);
                history.note(calls, &[live]);
                (calls, live) = (calls + 1, live + bytes);
            }
            start += microseconds;
        }
        history.reach_time(start);
        history.note(calls, &[live]);
        history.growth(0, live)
    }

    #[test]
    fn a_leak_is_steady_whatever_wait_or_burst_surrounds_it() {
        let (leak, wait, burst) = ((1000, 10_000, 8), (0, 10_000, 0), (4000, 10, 0));
        for phases in [
            &[leak][..],
            &[leak, wait],
            &[leak, burst],
            &[leak, wait, burst],
            &[(0, 1 << 20, 0), leak],
        ] {
            assert_eq!(growth(phases), Some(Growth::Steady), "{phases:?}");
        }
    }

    #[test]
    fn a_set_up_is_not_however_many_calls_it_takes() {
        let (set_up, work) = ((20_000, 100, 8), (100, 10_000, 0));
        for phases in [[set_up, work], [set_up, (0, 10_000, 0)], [(1000, 10_000, 8), work]] {
            assert_eq!(growth(&phases), Some(Growth::OneTime), "{phases:?}");
        }
    }
}
