//! OSv's malloc: per-core pools up to 1 KiB, then a page, then a page range with a header. From
//! 2 MiB, or when no range fits, an object is mapped.

use std::ops::Range;

use crate::model::{HEAP_BASE, HEAP_FULL, HUGE_PAGE, Mapper, Model, PAGE, Placed};
use crate::parts::address_space::AddressSpace;
use crate::parts::list::NONE;
use crate::parts::osv_pools::OsvPools;
use crate::parts::page_pools::PagePools;
use crate::parts::page_ranges::{PageRanges, large_layout};
use crate::parts::paging::Frames;
use crate::probe::{Probe, Unobserved};
use crate::{Cause, Footprint};

pub(crate) struct Osv {
    pools: OsvPools,
    pages: PagePools,
    space: AddressSpace,
}

impl Osv {
    pub fn new(heap_bytes: u64, cores: usize) -> Self {
        let ranges = PageRanges::new(HEAP_BASE..HEAP_BASE + heap_bytes / PAGE * PAGE);
        Self {
            pools: OsvPools::new(cores),
            pages: PagePools::new(ranges, cores),
            space: AddressSpace::new(heap_bytes),
        }
    }

    fn allocate_large(
        &mut self,
        size: u64,
        align: u64,
        probe: &mut impl Probe,
    ) -> Result<Placed, Cause> {
        let (offset, bytes) = large_layout(size, align);
        if bytes < HUGE_PAGE
            && let Some(placed) = self.pages.ranges.take_large(size, align, false, probe)
        {
            return Ok(placed);
        }
        // OSv's own mappings miss an alignment of more than a page.
        let pages = self.space.map(bytes + align.saturating_sub(PAGE), &mut self.pages, probe)?;
        probe.write(pages.start, 8);
        Ok(Placed::whole(pages.start, pages.end - pages.start, NONE).offset(offset, align))
    }
}

impl Model for Osv {
    const ALIGNMENT: u64 = 1;

    fn allocate(&mut self, size: u64, probe: &mut impl Probe) -> Result<Placed, Cause> {
        self.allocate_aligned(size, size.next_power_of_two().min(16), probe)
    }

    #[inline(always)]
    fn allocate_aligned(
        &mut self,
        size: u64,
        align: u64,
        probe: &mut impl Probe,
    ) -> Result<Placed, Cause> {
        match OsvPools::size_for(size, align) {
            Some(bytes) => self.pools.allocate(bytes, &mut self.pages, probe),
            None if size.max(align) > PAGE => self.allocate_large(size, align, probe),
            None => Ok(Placed::whole(self.pages.take(PAGE, probe).ok_or(HEAP_FULL)?, PAGE, NONE)),
        }
    }

    fn free(&mut self, placed: Placed, probe: &mut impl Probe) {
        let block = placed.block;
        if placed.handle != NONE {
            self.pools.free(placed, &mut self.pages, probe);
        } else if block.address == block.start {
            self.pages.give(block.start, PAGE, probe);
        } else if self.pages.ranges.memory.contains(&block.start) {
            self.pages.ranges.give(block.start..block.end(), probe);
        } else {
            self.space.unmap(block.start..block.end(), &mut self.pages, probe);
        }
    }

    fn footprint(&self) -> Footprint {
        self.pages.ranges.taken
    }

    fn holds_page(&self, address: u64) -> bool {
        self.pages.ranges.is_taken(address) && !self.space.uses(address)
    }

    fn start_up(&self, probe: &mut impl Probe) {
        self.pages.start_up(probe);
        self.pools.start_up(probe);
    }

    fn mapper(&mut self) -> Option<&mut dyn Mapper> {
        Some(self)
    }
}

impl Mapper for Osv {
    fn map(&mut self, thread: u32, bytes: u64) -> Result<Range<u64>, Cause> {
        self.space.map(bytes, &mut self.pages, &mut Unobserved(thread))
    }

    fn unmap(&mut self, thread: u32, pages: Range<u64>) {
        self.space.unmap(pages, &mut self.pages, &mut Unobserved(thread));
    }
}
