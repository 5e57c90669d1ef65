//! What a hierarchy counts.

use std::ops::{Index, IndexMut};

use crate::machine::MOST_TIERS;

#[derive(Clone, Copy)]
pub(crate) enum Counter {
    L1Misses,
    L2Misses,
    LlcMisses,
    DtlbMisses,
    Walks,
    WalkReferences,
    /// Misses on a line that another core's write took away.
    CoherenceMisses,
    /// Those of them that wanted none of the bytes written since.
    FalseSharingMisses,
    /// Beyond those of a first-level hit.
    StallCycles,
    /// What a core with overlap feels of those.
    FeltCycles,
    /// Lines read and then lines written, for each tier in turn.
    Traffic,
}

const COUNTERS: usize = Counter::Traffic as usize + 2 * MOST_TIERS;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Counts<T = u64>(pub [T; COUNTERS]);

impl<T> Counts<T> {
    pub fn traffic(&mut self, tier: usize, is_write: bool) -> &mut T {
        &mut self.0[Counter::Traffic as usize + 2 * tier + usize::from(is_write)]
    }
}

impl<T> Index<Counter> for Counts<T> {
    type Output = T;

    fn index(&self, counter: Counter) -> &T {
        &self.0[counter as usize]
    }
}

impl<T> IndexMut<Counter> for Counts<T> {
    fn index_mut(&mut self, counter: Counter) -> &mut T {
        &mut self.0[counter as usize]
    }
}
