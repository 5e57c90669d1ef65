//! Virtual memory that is backed by frames as soon as it is mapped, with huge pages where they fit.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::Cause;
use crate::model::{HEAP_BASE, HEAP_FULL, HUGE_PAGE, PAGE, STATIC_BASE};
use crate::probe::Probe;

/// Page-table entries are taken to lie end to end, wrapping round in this much room.
const ENTRIES: Range<u64> = STATIC_BASE + (512 << 20)..STATIC_BASE + (1 << 30);
const GIB: u64 = 1 << 30;

/// A source of physical memory, in frames of a [`PAGE`] or a [`HUGE_PAGE`].
pub(crate) trait Frames {
    fn take(&mut self, bytes: u64, probe: &mut impl Probe) -> Option<u64>;

    /// A huge frame may come back page by page.
    fn give(&mut self, frame: u64, bytes: u64, probe: &mut impl Probe);
}

pub(crate) struct Paging {
    /// Frame and size, by virtual address.
    entries: FxHashMap<u64, (u64, u64)>,
    heap_bytes: u64,
}

fn entry_address(page: u64) -> u64 {
    ENTRIES.start + page / PAGE * 8 % (ENTRIES.end - ENTRIES.start)
}

impl Paging {
    pub fn new(heap_bytes: u64) -> Self {
        Self { entries: FxHashMap::default(), heap_bytes }
    }

    /// The virtual addresses for mappings, which follow the heap.
    pub fn addresses(&self) -> Range<u64> {
        let start = HEAP_BASE + self.heap_bytes.next_multiple_of(GIB);
        start..start + 2 * self.heap_bytes.next_multiple_of(GIB) + 128 * GIB
    }

    /// Those that back pages, each with its size.
    pub fn frames(&self) -> impl Iterator<Item = (u64, u64)> {
        self.entries.values().copied()
    }

    /// Changes nothing if it fails.
    pub fn populate(
        &mut self,
        pages: Range<u64>,
        frames: &mut impl Frames,
        probe: &mut impl Probe,
    ) -> Result<(), Cause> {
        if pages.end - pages.start > self.heap_bytes {
            return Err(HEAP_FULL);
        }
        let mut page = pages.start;
        while page < pages.end {
            let mut fitting = [HUGE_PAGE, PAGE]
                .into_iter()
                .filter(|&bytes| page.is_multiple_of(bytes) && page + bytes <= pages.end);
            let Some((frame, bytes)) =
                fitting.find_map(|bytes| Some((frames.take(bytes, probe)?, bytes)))
            else {
                self.release(pages.start..page, frames, probe);
                return Err(HEAP_FULL);
            };
            self.entries.insert(page, (frame, bytes));
            probe.write(entry_address(page), 8);
            page += bytes;
        }
        Ok(())
    }

    /// For any pages that are populated.
    pub fn release(&mut self, pages: Range<u64>, frames: &mut impl Frames, probe: &mut impl Probe) {
        let mut page = pages.start;
        while page < pages.end {
            match self.entries.remove(&page) {
                Some((frame, bytes)) if page + bytes <= pages.end => {
                    probe.write(entry_address(page), 8);
                    frames.give(frame, bytes, probe);
                    page += bytes;
                }
                huge => self.split(page / HUGE_PAGE * HUGE_PAGE, huge),
            }
        }
    }

    fn split(&mut self, start: u64, removed: Option<(u64, u64)>) {
        let (frame, _) = removed.or_else(|| self.entries.remove(&start)).expect("it is populated");
        let offsets = (0..HUGE_PAGE).step_by(PAGE as usize);
        self.entries.extend(offsets.map(|offset| (start + offset, (frame + offset, PAGE))));
    }
}
