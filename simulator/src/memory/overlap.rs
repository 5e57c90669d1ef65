//! How much of each stall a core hides, by fetching lines early and by waiting for several at once.
//!
//! It only weighs the stalls. What the caches hold follows the plain rules, so their counts do not
//! depend on it.

use std::collections::VecDeque;

use super::{LINE_BITS, PAGE_BITS};
use crate::machine::Overlap;

/// The prefetchers remember the latest miss in each of 64 pages.
const PAGE_SLOT_BITS: u32 = 6;
/// A miss within so many lines of that one, and so many accesses, has been fetched early.
const NEAR_LINES: u64 = 2;
const NEAR_ACCESSES: u64 = 256;
/// What is felt of such a miss, and of a store's, which waits in a buffer.
const EARLY_SHARE: f64 = 0.05;
/// The same for a hit in the second level of cache or TLB, which other work mostly covers.
const SHORT_SHARE: f64 = 0.3;
/// A trace does not show which load depends on which. Misses are taken to come in chains of this length.
const CHAIN: u32 = 2;

pub(super) struct Pipeline {
    rules: Overlap,
    /// The line and the time of each page's latest miss.
    pages: [(u64, u64); 1 << PAGE_SLOT_BITS],
    /// The times of the latest misses past the second level.
    long_misses: VecDeque<u64>,
    pub hidden_cycles: f64,
}

impl Pipeline {
    pub fn new(rules: Overlap) -> Self {
        let pages = [(u64::MAX, 0); _];
        Self { rules, pages, long_misses: VecDeque::new(), hidden_cycles: 0.0 }
    }

    fn feel(&mut self, share: f64, cycles: u32) {
        self.hidden_cycles += (1.0 - share) * f64::from(cycles);
    }

    /// One over the number of chains that are under way.
    fn share_of_wait(&mut self, now: u64) -> f64 {
        let Overlap { window, misses } = self.rules;
        while self.long_misses.len() > (CHAIN * misses) as usize
            || self.long_misses.front().is_some_and(|then| now - then >= window.into())
        {
            self.long_misses.pop_front();
        }
        f64::from(CHAIN) / self.long_misses.len().max(CHAIN as usize) as f64
    }

    /// For a miss in the first TLB.
    pub fn look_up_page(&mut self, cycles: u32) {
        self.feel(SHORT_SHARE, cycles);
    }

    /// For each reference of a page walk.
    pub fn walk(&mut self, cycles: u32, now: u64) {
        let share = self.share_of_wait(now);
        self.feel(share, cycles);
    }

    /// For each first-level miss, in order. `is_long` if the second level missed too.
    #[inline]
    pub fn miss(&mut self, line: u64, is_write: bool, is_long: bool, cycles: u32, now: u64) {
        let page = line >> (PAGE_BITS - LINE_BITS);
        let slot = page.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - PAGE_SLOT_BITS);
        let (neighbour, then) = std::mem::replace(&mut self.pages[slot as usize], (line, now));
        if !is_long {
            return self.feel(SHORT_SHARE, cycles);
        }
        let is_early = neighbour.abs_diff(line) <= NEAR_LINES && now - then < NEAR_ACCESSES;
        self.long_misses.push_back(now);
        let share = self.share_of_wait(now);
        self.feel(if is_early || is_write { EARLY_SHARE * share } else { share }, cycles);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The felt share of a thousand long misses that are so many lines and accesses apart.
    fn felt(lines: i64, accesses: u64, is_write: bool) -> f64 {
        let mut pipeline = Pipeline::new(Overlap { window: 128, misses: 12 });
        for count in 0..1000 {
            let line = (1u64 << 30).wrapping_add_signed(lines * count);
            pipeline.miss(line, is_write, true, 100, accesses * count as u64);
        }
        1.0 - pipeline.hidden_cycles / 100_000.0
    }

    #[test]
    fn a_miss_is_felt_in_full_only_if_it_is_far_from_others_in_place_and_time() {
        let is_near = |found: f64, expected: f64| (found / expected - 1.0).abs() < 0.1;
        assert_eq!([felt(3, 64, false), felt(1, 256, false), felt(1000, 64, false)], [1.0; 3]);
        assert!(is_near(felt(1000, 16, false), 1.0 / 4.0));
        assert!(is_near(felt(1000, 1, false), 1.0 / 12.0));
        assert!(is_near(felt(1000, 64, true), EARLY_SHARE));
        // A stream starts anew on each page, whichever way it runs.
        let streamed = EARLY_SHARE + 1.0 / 64.0;
        assert!(is_near(felt(1, 64, false), streamed) && is_near(felt(-1, 64, false), streamed));
    }
}
