//! Main memory. A page goes to the first tier that has room when it is first needed, and stays.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Counter, Counts, HEAP, LINE_BITS, PAGE_BITS};
use crate::machine::Tier;

pub(super) struct Tiers {
    tiers: Vec<Tier>,
    /// Those in the last tier are left out.
    tier_of_page: FxHashMap<u64, u8>,
    /// In each tier but the last.
    free_pages: Vec<u64>,
    /// Addresses for which the allocator chooses.
    pub pinned: Vec<(Range<u64>, usize)>,
}

impl Tiers {
    pub fn new(tiers: &[Tier]) -> Self {
        let capacities = tiers.iter().filter_map(|tier| tier.capacity);
        let free_pages = capacities.map(|bytes| bytes.as_u64() >> PAGE_BITS).collect();
        Self {
            tiers: tiers.to_vec(),
            tier_of_page: FxHashMap::default(),
            free_pages,
            pinned: Vec::new(),
        }
    }

    /// Returns the cycles that it takes.
    #[inline]
    pub fn read(&mut self, line: u64, counts: &mut Counts) -> u32 {
        let tier = self.tier_of(line);
        *counts.traffic(tier, false) += 1;
        self.tiers[tier].read_cycles
    }

    pub fn write(&mut self, line: u64, counts: &mut Counts) {
        let tier = self.tier_of(line);
        *counts.traffic(tier, true) += 1;
        for counter in [Counter::StallCycles, Counter::FeltCycles] {
            counts[counter] += u64::from(self.tiers[tier].write_cycles);
        }
    }

    #[inline]
    fn tier_of(&mut self, line: u64) -> usize {
        let address = (line << LINE_BITS) & !HEAP;
        if let Some(&(_, tier)) = self.pinned.iter().find(|(range, _)| range.contains(&address)) {
            return tier.min(self.tiers.len() - 1);
        }
        let page = line >> (PAGE_BITS - LINE_BITS);
        if let Some(&tier) = self.tier_of_page.get(&page) {
            return tier.into();
        }
        let Some(tier) = self.free_pages.iter().position(|&pages| pages > 0) else {
            return self.free_pages.len();
        };
        self.free_pages[tier] -= 1;
        self.tier_of_page.insert(page, tier as u8);
        tier
    }
}
