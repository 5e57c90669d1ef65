//! How long a core waits for its misses, when it fetches lines early and works on past a miss.
//!
//! It only times the misses. What the caches hold follows the plain rules, so their counts do not
//! depend on it.

use std::collections::VecDeque;

use super::prefetch::Prefetchers;
use crate::machine::Overlap;

/// A line that was fetched early takes this many times less.
const PREFETCH_DEPTH: u64 = 32;
/// Below this offset an access is to a field of a structure. Beyond it, it is to an array.
const FIELD_BYTES: u64 = 1024;
/// A trace does not show which load depends on which. A miss on a field of another object, within so
/// many accesses of a read that missed, is taken to have got its address there.
const CHAIN_ACCESSES: u64 = 8;
/// That is not always so, and so it waits only for three quarters of what is left of that read.
const CHAIN_QUARTERS: u64 = 3;

/// What an access is to.
#[derive(Clone, Copy, Default)]
pub(super) struct Target {
    /// As [`heapsmith_trace::Access::owner`].
    pub owner: usize,
    pub offset: u64,
}

pub(super) struct Miss {
    pub address: u64,
    pub target: Target,
    pub is_write: bool,
    /// What it takes beyond a first-level hit, unless the second level has the line.
    pub long_cycles: Option<u32>,
}

/// `now` counts accesses. A time is that plus the cycles that the core has stalled for.
pub(super) struct Pipeline {
    rules: Overlap,
    prefetchers: Prefetchers,
    stalled: u64,
    /// The reads that the core has not caught up with: the access, and the time when each is done.
    reads: VecDeque<(u64, u64)>,
    /// When each of the latest misses that were not foreseen is done.
    buffers: VecDeque<u64>,
    /// The latest read's access, and when its chain is done.
    chain: (u64, u64),
    /// The latest structure to miss, and the time when its address was known.
    structure: (usize, u64),
    /// The cycles of the page walk that the next miss needs first.
    pub walk_cycles: u64,
}

impl Pipeline {
    pub fn new(rules: Overlap) -> Self {
        Self {
            rules,
            prefetchers: Prefetchers::new(),
            stalled: 0,
            reads: VecDeque::new(),
            buffers: vec![0; rules.misses as usize].into(),
            chain: (0, 0),
            structure: (0, 0),
            walk_cycles: 0,
        }
    }

    /// For each first-level miss, in order. Returns the cycles of stalls since the one before.
    #[inline]
    pub fn miss(&mut self, miss: Miss, now: u64) -> u64 {
        let Target { owner, offset } = miss.target;
        let is_field = owner != 0 && offset < FIELD_BYTES;
        // One instruction reads one field of many structures, or many elements of one array.
        let instruction = if is_field { offset } else { FIELD_BYTES + owner as u64 };
        let is_early = self.prefetchers.foresee(miss.address, instruction);
        let walk_cycles = std::mem::take(&mut self.walk_cycles);
        let Some(cycles) = miss.long_cycles.map(u64::from) else { return walk_cycles };

        let (before, window) = (self.stalled, u64::from(self.rules.window));
        while let Some((then, done)) = self.reads.pop_front_if(|(then, _)| *then + window <= now) {
            self.stalled = self.stalled.max(done.saturating_sub(then + window));
        }
        let (time, is_in_chain) = (now + self.stalled, now - self.chain.0 < CHAIN_ACCESSES);
        let mut start = time;
        if is_field {
            if owner == self.structure.0 {
                start = time.max(self.structure.1);
            } else if is_in_chain {
                start += self.chain.1.saturating_sub(time) * CHAIN_QUARTERS / 4;
            }
            self.structure = (owner, start);
        }
        let mut done = start + walk_cycles + cycles / PREFETCH_DEPTH;
        if !is_early {
            done = start.max(self.buffers.pop_front().unwrap_or(0)) + walk_cycles + cycles;
            self.buffers.push_back(done);
        }
        // A store waits in a buffer of its own.
        if !miss.is_write {
            self.chain = (now, if is_in_chain { done.max(self.chain.1) } else { done });
            self.reads.push_back((now, done));
        }
        self.stalled - before
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LATENCY: u32 = 640;
    const SCATTERED: fn(u64) -> u64 = |count| count * count * 4096;
    const ARRAY: fn(u64) -> Target = |_| Target { owner: 1, offset: 1 << 20 };
    const LIST: fn(u64) -> Target = |count| Target { owner: count as usize + 1, offset: 8 };

    /// The share of its latency for which the core stalls on each of many misses.
    fn felt(
        address: fn(u64) -> u64,
        target: fn(u64) -> Target,
        accesses_apart: u64,
        is_write: bool,
    ) -> f64 {
        let mut pipeline = Pipeline::new(Overlap { window: 32, misses: 12 });
        let stalls = (1..=4000).map(|count| {
            let (address, target) = (address(count), target(count));
            let miss = Miss { address, target, is_write, long_cycles: Some(LATENCY) };
            pipeline.miss(miss, accesses_apart * count)
        });
        stalls.sum::<u64>() as f64 / f64::from(4000 * LATENCY)
    }

    #[test]
    fn misses_overlap_as_far_as_the_window_the_buffers_and_their_chains_allow() {
        let is_near = |found: f64, expected: f64| (found / expected - 1.0).abs() < 0.1;
        assert!(is_near(felt(SCATTERED, ARRAY, 64, false), 1.0));
        assert!(is_near(felt(SCATTERED, ARRAY, 8, false), 1.0 / 4.0));
        assert!(is_near(felt(SCATTERED, ARRAY, 1, false), 1.0 / 12.0));
        assert!(felt(SCATTERED, LIST, 4, false) > 2.0 * felt(SCATTERED, ARRAY, 4, false));
        assert_eq!(felt(SCATTERED, LIST, 4, true), 0.0);
    }

    #[test]
    fn neighbours_and_short_strides_are_fetched_early() {
        let unforeseen = felt(SCATTERED, LIST, 64, false);
        for address in [|count| 320 * count, |count| (1 << 30) - 1024 * count] {
            assert!(felt(address, LIST, 64, false) < 0.01);
        }
        assert!((felt(|count| 1500 * count, LIST, 64, false) - unforeseen).abs() < 0.01);
        // With no stride to follow, the first miss in each page is felt.
        let wandering = felt(|count| 512 * count + 64 * (count % 2), LIST, 64, false);
        assert!((wandering / unforeseen - 1.0 / 8.0).abs() < 0.01, "{wandering}");
    }
}
