//! OSv's caches of single pages: a stack for each core over a shared stack of batches.
//!
//! OSv's threads refill these in the background. Here that happens when a call needs it.

use super::page_ranges::PageRanges;
use super::paging::Frames;
use crate::model::{HUGE_PAGE, PAGE, STATIC_BASE};
use crate::probe::Probe;

const CORE_PAGES: usize = 512;
const BATCH: usize = 32;
const SHARED_ADDRESS: u64 = STATIC_BASE + PAGE;

pub(crate) struct PagePools {
    pub ranges: PageRanges,
    by_core: Vec<Vec<u64>>,
    shared: Vec<[u64; BATCH]>,
}

fn stack_address(core: usize) -> u64 {
    SHARED_ADDRESS + 2 * PAGE * (core as u64 + 1)
}

impl PagePools {
    pub fn new(ranges: PageRanges, cores: usize) -> Self {
        Self { ranges, by_core: vec![Vec::new(); cores], shared: Vec::new() }
    }

    pub fn start_up(&self, probe: &mut impl Probe) {
        self.ranges.start_up(probe);
        probe.write(SHARED_ADDRESS, 16 * self.most_batches() as u64);
        (0..self.by_core.len()).for_each(|core| probe.write(stack_address(core), 24));
    }

    fn most_batches(&self) -> usize {
        self.by_core.len() * CORE_PAGES / BATCH
    }

    /// A batch is listed in its own last page.
    fn note_batch(batch: &[u64; BATCH], probe: &mut impl Probe) {
        probe.write(SHARED_ADDRESS, 16);
        probe.write(batch[BATCH - 1], 8 * BATCH as u64);
    }

    fn note_top(&self, core: usize, probe: &mut impl Probe) {
        probe.write(stack_address(core), 8);
        probe.write(stack_address(core) + 24 + 8 * self.by_core[core].len() as u64, 8);
    }

    fn refill_shared(&mut self, probe: &mut impl Probe) {
        while self.shared.len() < self.most_batches() / 2 {
            let pages: Vec<u64> =
                (0..BATCH).map_while(|_| self.ranges.take(PAGE, true, probe)).collect();
            match pages.try_into() {
                Ok(batch) => {
                    Self::note_batch(&batch, probe);
                    self.shared.push(batch);
                }
                Err(too_few) => return self.give_to_ranges(&too_few, probe),
            }
        }
    }

    fn give_to_ranges(&mut self, pages: &[u64], probe: &mut impl Probe) {
        pages.iter().for_each(|&page| self.ranges.give(page..page + PAGE, probe));
    }

    fn spill(&mut self, core: usize, probe: &mut impl Probe) {
        let batch = std::array::from_fn(|_| self.by_core[core].pop().expect("the stack is full"));
        if self.shared.len() == self.most_batches() {
            for batch in self.shared.split_off(self.most_batches() / 2).iter().rev() {
                Self::note_batch(batch, probe);
                self.give_to_ranges(batch, probe);
            }
        }
        Self::note_batch(&batch, probe);
        self.shared.push(batch);
    }
}

impl Frames for PagePools {
    fn take(&mut self, bytes: u64, probe: &mut impl Probe) -> Option<u64> {
        if bytes == HUGE_PAGE {
            return self.ranges.take_aligned(bytes, 0, bytes, probe);
        }
        let core = probe.core(self.by_core.len());
        if self.by_core[core].is_empty() {
            if self.shared.is_empty() {
                self.refill_shared(probe);
            }
            let batch = self.shared.pop()?;
            Self::note_batch(&batch, probe);
            self.by_core[core].extend(batch);
        }
        let page = self.by_core[core].pop();
        self.note_top(core, probe);
        page
    }

    fn give(&mut self, frame: u64, bytes: u64, probe: &mut impl Probe) {
        if bytes == HUGE_PAGE {
            return self.ranges.give(frame..frame + bytes, probe);
        }
        let core = probe.core(self.by_core.len());
        if self.by_core[core].len() == CORE_PAGES {
            self.spill(core, probe);
        }
        self.note_top(core, probe);
        self.by_core[core].push(frame);
    }
}
