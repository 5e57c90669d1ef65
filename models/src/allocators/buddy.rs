//! Linux's page allocator alone: every object gets a power of two pages, and no header.

use crate::Cause;
use crate::model::Placed;
use crate::parts::kmalloc::{Caches, whole_pages};
use crate::parts::linux_pages::LinuxPages;
use crate::probe::Probe;

pub(crate) struct NoCaches;

impl Caches for NoCaches {
    const LARGEST: u64 = 0;

    fn allocate(
        &mut self,
        pages: &mut LinuxPages,
        size: u64,
        probe: &mut impl Probe,
    ) -> Result<Placed, Cause> {
        whole_pages(pages, size, probe)
    }

    fn free(&mut self, pages: &mut LinuxPages, placed: Placed, probe: &mut impl Probe) {
        pages.give(placed.block.start..placed.block.end(), probe);
    }
}
