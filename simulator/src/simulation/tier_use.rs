//! Counts the program's accesses to the objects in each tier, whether or not a cache has them.

use std::ops::Range;

use heapsmith_trace::Access;

use crate::memory::HEAP;

pub(super) struct TierUse {
    ranges: Vec<(Range<u64>, usize)>,
    /// By tier: in the open window, and scaled in the closed ones.
    open: Vec<u64>,
    closed: Vec<f64>,
}

impl TierUse {
    pub fn new(ranges: &[(Range<u64>, usize)], tiers: usize) -> Self {
        let ranges =
            ranges.iter().map(|(range, tier)| (range.clone(), (*tier).min(tiers - 1))).collect();
        Self { ranges, open: vec![0; tiers], closed: vec![0.0; tiers] }
    }

    pub fn count(&mut self, accesses: &[Access], bases: &[u64]) {
        for access in accesses.iter().filter(|access| access.owner() > 0) {
            let address = bases.get(access.owner()).map_or(0, |base| base & !HEAP);
            if let Some((_, tier)) = self.ranges.iter().find(|(range, _)| range.contains(&address))
            {
                self.open[*tier] += 1;
            }
        }
    }

    pub fn close_window(&mut self, weight: f64) {
        for (total, open) in self.closed.iter_mut().zip(&mut self.open) {
            *total += weight * std::mem::take(open) as f64;
        }
    }

    pub fn finish(mut self, last_weight: f64) -> Vec<u64> {
        self.close_window(last_weight);
        self.closed.into_iter().map(|accesses| accesses.round() as u64).collect()
    }
}
