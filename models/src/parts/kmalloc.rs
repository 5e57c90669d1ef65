//! Linux's `kmalloc`: small objects from [`Caches`], and the rest straight from the page allocator.

use std::ops::Range;

use super::address_space::AddressSpace;
use super::linux_pages::{LinuxPages, STRUCT_PAGE_BYTES};
use super::list::NONE;
use crate::model::{HEAP_BASE, Mapper, Model, PAGE, Placed};
use crate::probe::{Probe, Unobserved};
use crate::{Cause, Footprint};

pub(crate) const CACHE_SIZES: [u64; 13] =
    [8, 16, 32, 64, 96, 128, 192, 256, 512, 1024, 2048, 4096, 8192];

/// The index of the smallest of [`CACHE_SIZES`] that holds `size`.
#[inline(always)]
pub(crate) fn cache_for(size: u64) -> usize {
    const BY_WORDS: [u8; 24] =
        [0, 1, 2, 2, 3, 3, 3, 3, 4, 4, 4, 4, 5, 5, 5, 5, 6, 6, 6, 6, 6, 6, 6, 6];
    match BY_WORDS.get((size as usize - 1) / 8) {
        Some(&index) => index.into(),
        None => (size - 1).ilog2() as usize,
    }
}

pub(crate) trait Caches: Send {
    const LARGEST: u64;

    /// The handle is not [`NONE`]. An object whose size is a power of two is aligned to it.
    fn allocate(
        &mut self,
        pages: &mut LinuxPages,
        size: u64,
        probe: &mut impl Probe,
    ) -> Result<Placed, Cause>;

    fn free(&mut self, pages: &mut LinuxPages, placed: Placed, probe: &mut impl Probe);

    fn start_up(&self, _probe: &mut impl Probe) {}
}

pub(crate) struct Kmalloc<C> {
    caches: C,
    pages: LinuxPages,
    space: AddressSpace,
}

impl<C> Kmalloc<C> {
    pub fn new(heap_bytes: u64, caches: C) -> Self {
        Self {
            caches,
            pages: LinuxPages::with_heap(heap_bytes),
            space: AddressSpace::new(heap_bytes),
        }
    }
}

pub(crate) fn whole_pages(
    pages: &mut LinuxPages,
    size: u64,
    probe: &mut impl Probe,
) -> Result<Placed, Cause> {
    pages.take(size, probe).map(|block| Placed::whole(block.start, block.end - block.start, NONE))
}

impl<C: Caches> Model for Kmalloc<C> {
    const ALIGNMENT: u64 = 1;

    #[inline(always)]
    fn allocate(&mut self, size: u64, probe: &mut impl Probe) -> Result<Placed, Cause> {
        if size <= C::LARGEST {
            return self.caches.allocate(&mut self.pages, size, probe);
        }
        whole_pages(&mut self.pages, size, probe)
    }

    fn allocate_aligned(
        &mut self,
        size: u64,
        align: u64,
        probe: &mut impl Probe,
    ) -> Result<Placed, Cause> {
        self.allocate(size.max(align).next_power_of_two(), probe)
    }

    #[inline(always)]
    fn free(&mut self, placed: Placed, probe: &mut impl Probe) {
        if placed.handle == NONE {
            return self.pages.give(placed.block.start..placed.block.end(), probe);
        }
        self.caches.free(&mut self.pages, placed, probe);
    }

    fn resize(&mut self, placed: Placed, size: u64, _: &mut impl Probe) -> Option<Placed> {
        (size <= placed.usable_bytes()).then_some(placed)
    }

    fn footprint(&self) -> Footprint {
        self.pages.taken.map(|bytes| bytes + bytes / PAGE * STRUCT_PAGE_BYTES)
    }

    fn holds_page(&self, address: u64) -> bool {
        self.pages.holds_page(address) && !self.space.uses(address)
    }

    fn start_up(&self, probe: &mut impl Probe) {
        probe.write(HEAP_BASE, self.pages.layout().bytes);
        self.pages.start_up(probe);
        self.caches.start_up(probe);
    }

    fn mapper(&mut self) -> Option<&mut dyn Mapper> {
        Some(self)
    }
}

impl<C> Mapper for Kmalloc<C> {
    fn map(&mut self, thread: u32, bytes: u64) -> Result<Range<u64>, Cause> {
        self.space.map(bytes, &mut self.pages, &mut Unobserved(thread))
    }

    fn unmap(&mut self, thread: u32, pages: Range<u64>) {
        self.space.unmap(pages, &mut self.pages, &mut Unobserved(thread));
    }
}
