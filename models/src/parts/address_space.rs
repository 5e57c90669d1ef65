//! One address space for mappings, with first fit. A mapping of a huge page or more is aligned for one.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;

use super::extents::{Extent, Extents};
use super::paging::{Frames, Paging};
use crate::Cause;
use crate::model::{HEAP_FULL, HUGE_PAGE, PAGE};
use crate::probe::Probe;

pub(crate) struct AddressSpace {
    paging: Paging,
    unmapped: Extents,
    /// Sizes by frame. Made when asked for, and dropped at any change.
    frames: OnceCell<BTreeMap<u64, u64>>,
}

impl AddressSpace {
    pub fn new(heap_bytes: u64) -> Self {
        let paging = Paging::new(heap_bytes);
        let Range { start, end } = paging.addresses();
        Self { paging, unmapped: Extents::of(start, end - start), frames: OnceCell::new() }
    }

    /// Whether the physical page is behind a mapping.
    pub fn uses(&self, page: u64) -> bool {
        let frames = self.frames.get_or_init(|| self.paging.frames().collect());
        frames.range(..=page).next_back().is_some_and(|(frame, bytes)| page < frame + bytes)
    }

    pub fn map(
        &mut self,
        bytes: u64,
        frames: &mut impl Frames,
        probe: &mut impl Probe,
    ) -> Result<Range<u64>, Cause> {
        let align = if bytes < HUGE_PAGE { PAGE } else { HUGE_PAGE };
        let hole = self.unmapped.first_fit(bytes, align).ok_or(HEAP_FULL)?;
        let mapped = Extent::new(hole.start.next_multiple_of(align), bytes);
        self.paging.populate(mapped.start..mapped.end(), frames, probe)?;
        self.frames.take();
        self.unmapped.cut(hole, mapped);
        Ok(mapped.start..mapped.end())
    }

    pub fn unmap(&mut self, pages: Range<u64>, frames: &mut impl Frames, probe: &mut impl Probe) {
        self.frames.take();
        self.unmapped.merge(Extent::new(pages.start, pages.end - pages.start));
        self.paging.release(pages, frames, probe);
    }
}
