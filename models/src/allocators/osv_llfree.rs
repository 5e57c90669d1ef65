//! Lindbüchl's OSv: the same pools, but any larger object is a mapping with no header. Each core
//! cuts its mappings from 1 GiB superblocks of its own, and frames come from LLFree.

use std::ops::Range;

use crate::model::{HEAP_FULL, Mapper, Model, PAGE, Placed, STATIC_BASE};
use crate::parts::extents::{Extent, Extents};
use crate::parts::list::NONE;
use crate::parts::llfree::LlFree;
use crate::parts::osv_pools::OsvPools;
use crate::parts::paging::Paging;
use crate::probe::{Probe, Unobserved};
use crate::{Cause, Footprint};

const SUPERBLOCK: u64 = 1 << 30;
/// A byte for each superblock.
const OWNERS_ADDRESS: u64 = STATIC_BASE;
const OWNERS_BYTES: u64 = 32_768;
/// Stands for the nodes of each core's tree of free ranges, which really lie in the pools.
const RANGES_ADDRESS: u64 = STATIC_BASE + (4 << 20);

pub(crate) struct OsvLlFree {
    pools: OsvPools,
    frames: LlFree,
    paging: Paging,
    /// By superblock. None is ever given back.
    owners: Vec<usize>,
    /// By core.
    unmapped: Vec<Extents>,
}

impl OsvLlFree {
    pub fn new(heap_bytes: u64, cores: usize) -> Self {
        Self {
            pools: OsvPools::new(cores),
            frames: LlFree::new(heap_bytes, cores),
            paging: Paging::new(heap_bytes),
            owners: Vec::new(),
            unmapped: vec![Extents::default(); cores],
        }
    }

    fn map_pages(
        &mut self,
        bytes: u64,
        align: u64,
        probe: &mut impl Probe,
    ) -> Result<Range<u64>, Cause> {
        let (core, space) = (probe.core(self.unmapped.len()), self.paging.addresses());
        let unmapped = &mut self.unmapped[core];
        let fresh = Extent::new(
            space.start + self.owners.len() as u64 * SUPERBLOCK,
            (bytes + align - PAGE).next_multiple_of(SUPERBLOCK),
        );
        let range = unmapped
            .first_fit(bytes, align)
            .or((fresh.end() <= space.end).then_some(fresh))
            .ok_or(HEAP_FULL)?;
        let nodes = (RANGES_ADDRESS + ((core as u64) << 20)..).step_by(64);
        probe.walk(|| (unmapped.below(range.start).0 + 1, nodes));
        let mapped = Extent::new((range.end() - bytes) & !(align - 1), bytes);
        self.paging.populate(mapped.start..mapped.end(), &mut self.frames, probe)?;
        if range == fresh {
            self.owners.extend((0..fresh.bytes / SUPERBLOCK).map(|_| core));
            unmapped.insert(fresh);
        }
        unmapped.cut(range, mapped);
        Ok(mapped.start..mapped.end())
    }

    fn unmap_pages(&mut self, pages: Range<u64>, probe: &mut impl Probe) {
        let superblock = (pages.start - self.paging.addresses().start) / SUPERBLOCK;
        let owner = self.owners[superblock as usize];
        probe.read(OWNERS_ADDRESS + superblock, 1);
        probe.write(RANGES_ADDRESS + ((owner as u64) << 20), 64);
        self.unmapped[owner].merge(Extent::new(pages.start, pages.end - pages.start));
        self.paging.release(pages, &mut self.frames, probe);
    }
}

impl Model for OsvLlFree {
    const ALIGNMENT: u64 = 1;

    fn allocate(&mut self, size: u64, probe: &mut impl Probe) -> Result<Placed, Cause> {
        self.allocate_aligned(size, 1, probe)
    }

    #[inline(always)]
    fn allocate_aligned(
        &mut self,
        size: u64,
        align: u64,
        probe: &mut impl Probe,
    ) -> Result<Placed, Cause> {
        if let Some(bytes) = OsvPools::size_for(size, align) {
            return self.pools.allocate(bytes, &mut self.frames, probe);
        }
        // The real code misses an alignment of more than a page.
        let pages = self.map_pages(size.next_multiple_of(PAGE), align.max(PAGE), probe)?;
        Ok(Placed::whole(pages.start, pages.end - pages.start, NONE))
    }

    fn free(&mut self, placed: Placed, probe: &mut impl Probe) {
        match placed.handle {
            NONE => self.unmap_pages(placed.block.start..placed.block.end(), probe),
            _ => self.pools.free(placed, &mut self.frames, probe),
        }
    }

    fn footprint(&self) -> Footprint {
        self.frames.taken
    }

    /// Nothing caches pages.
    fn holds_page(&self, _: u64) -> bool {
        false
    }

    fn start_up(&self, probe: &mut impl Probe) {
        self.frames.start_up(probe);
        self.pools.start_up(probe);
        probe.write(OWNERS_ADDRESS, OWNERS_BYTES);
    }

    fn mapper(&mut self) -> Option<&mut dyn Mapper> {
        Some(self)
    }
}

impl Mapper for OsvLlFree {
    fn map(&mut self, thread: u32, bytes: u64) -> Result<Range<u64>, Cause> {
        self.map_pages(bytes, PAGE, &mut Unobserved(thread))
    }

    fn unmap(&mut self, thread: u32, pages: Range<u64>) {
        self.unmap_pages(pages, &mut Unobserved(thread));
    }
}
