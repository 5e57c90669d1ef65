//! A mimalloc page: blocks of one size, on three free lists.

use super::segments::{PAGE_DESCRIPTOR_BYTES, PagePlace};
use crate::parts::slots::Slots;
use crate::probe::Probe;

/// This much of a page at a time is linked into its free list.
const EXTEND_BYTES: u64 = 4096;

pub(super) struct Page {
    pub free: Slots,
    pub freed_by_owner: Vec<u64>,
    pub freed_by_others: Vec<u64>,
    /// Those freed by others still count.
    pub used: u32,
    /// Its `blocks` shrink to those that were never linked.
    pub place: PagePlace,
    pub thread: usize,
    pub bin: usize,
    pub is_full: bool,
    /// The next free by another thread goes to the owner's heap, which may not be watching the page.
    pub tells_owner: bool,
    /// While it is empty, the number of searches for a new page that it will outlast.
    pub reprieves: u8,
}

impl Page {
    pub fn new(place: PagePlace, block_bytes: u64, thread: usize, bin: usize) -> Self {
        Self {
            free: Slots::new(0, 0, block_bytes),
            freed_by_owner: Vec::new(),
            freed_by_others: Vec::new(),
            used: 0,
            place,
            thread,
            bin,
            is_full: false,
            tells_owner: true,
            reprieves: 0,
        }
    }

    #[inline(always)]
    pub fn touch(&self, probe: &mut impl Probe) {
        probe.write(self.place.descriptor, PAGE_DESCRIPTOR_BYTES);
    }

    /// Moves freed blocks towards the list that is allocated from.
    #[inline(always)]
    pub fn collect(&mut self, probe: &mut impl Probe) {
        self.touch(probe);
        if !self.freed_by_others.is_empty() {
            self.freed_by_others.iter().for_each(|&block| probe.read(block, 8));
            self.used -= self.freed_by_others.len() as u32;
            self.freed_by_owner.append(&mut self.freed_by_others);
        }
        if self.free.is_empty() {
            self.free.adopt(&mut self.freed_by_owner);
        }
    }

    /// Returns whether it has a block to allocate.
    #[inline(always)]
    pub fn find_room(&mut self, probe: &mut impl Probe) -> bool {
        self.collect(probe);
        if self.free.is_empty() {
            let (unlinked, bytes) = (&mut self.place.blocks, self.free.bytes);
            let count =
                ((unlinked.end - unlinked.start) / bytes).min((EXTEND_BYTES / bytes).max(1));
            self.free.extend(unlinked.start, count);
            self.free.report_linking(probe);
            unlinked.start += count * bytes;
        }
        !self.free.is_empty()
    }
}
