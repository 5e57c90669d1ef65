//! The free slots of a slab: the latest freed goes first, and then those never used, in order.

use std::ops::Range;

use crate::probe::Probe;

#[derive(Default)]
pub(crate) struct Slots {
    pub bytes: u64,
    freed: Vec<u64>,
    fresh: Range<u64>,
}

impl Slots {
    pub fn new(first: u64, count: u64, bytes: u64) -> Self {
        Self { bytes, freed: Vec::new(), fresh: first..first + count * bytes }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.freed.is_empty() && self.fresh.is_empty()
    }

    #[inline(always)]
    pub fn peek(&self) -> Option<u64> {
        self.freed.last().copied().or(self.fresh.clone().next())
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<u64> {
        self.freed.pop().or_else(|| {
            let slot = self.fresh.clone().next()?;
            self.fresh.start += self.bytes;
            Some(slot)
        })
    }

    #[inline(always)]
    pub fn push(&mut self, slot: u64) {
        self.freed.push(slot);
    }

    /// For a list that is empty: takes over another, which is left empty.
    pub fn adopt(&mut self, other: &mut Vec<u64>) {
        std::mem::swap(&mut self.freed, other);
    }

    /// For a list that is empty: adds slots that were never used.
    pub fn extend(&mut self, first: u64, count: u64) {
        self.fresh = first..first + count * self.bytes;
    }

    /// Reports the writing of a link into each slot that was never used.
    pub fn report_linking(&self, probe: &mut impl Probe) {
        self.fresh.clone().step_by(self.bytes as usize).for_each(|slot| probe.write(slot, 8));
    }
}
