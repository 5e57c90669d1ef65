//! Tells what a site goes on adding to the heap from what it made once.
//!
//! A trace is cut into equal stretches, measured half in calls and half in time. By calls alone a
//! large set-up would fill most of it, and by time alone an idle start would.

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

pub(crate) struct History {
    all_calls: u64,
    all_microseconds: Option<u64>,
    share_of_time: Option<f64>,
    /// The calls with which the present stretch ends, unless time passes.
    due_calls: u64,
    /// By stretch and site: the live bytes at its end.
    ends: Vec<Vec<u64>>,
}

impl History {
    pub fn new(summary: &Summary) -> Self {
        let all_microseconds = summary.duration_microseconds.filter(|&it| it > 0);
        let (all_calls, share_of_time) = (summary.calls(), all_microseconds.map(|_| 0.0));
        let mut history =
            Self { all_calls, all_microseconds, share_of_time, due_calls: 0, ends: Vec::new() };
        history.plan();
        history
    }

    fn plan(&mut self) {
        let end = (self.ends.len() + 1) as f64 / STRETCHES as f64;
        let share_of_calls = self.share_of_time.map_or(end, |time| 2.0 * end - time);
        self.due_calls =
            if end < 1.0 { (share_of_calls * self.all_calls as f64) as u64 } else { u64::MAX };
    }

    pub fn reach_time(&mut self, microseconds: u64) {
        self.share_of_time = self.all_microseconds.map(|all| microseconds as f64 / all as f64);
        self.plan();
    }

    /// `live_bytes` are by site.
    #[inline]
    pub fn note(&mut self, calls: u64, live_bytes: &[u64]) {
        while calls >= self.due_calls {
            self.ends.push(live_bytes.to_vec());
            self.plan();
        }
    }

    /// Only the bytes that a site never again falls below have stayed.
    pub fn growth(&self, site: usize, final_bytes: u64) -> Option<Growth> {
        let earlier = self.ends.iter().rev().map(|end| end[site]).chain([0]);
        let mut floor = final_bytes;
        let rises_from_last = Vec::from_iter(earlier.map(|bytes| {
            let rise = floor.saturating_sub(bytes);
            floor -= rise;
            rise > final_bytes / RISE_PARTS
        }));
        let is_steady = rises_from_last.iter().filter(|&&rose| rose).count() >= LEAST_RISES
            && rises_from_last[..LAST_STRETCHES].contains(&true);
        (final_bytes > 0).then_some(if is_steady { Growth::Steady } else { Growth::OneTime })
    }
}
