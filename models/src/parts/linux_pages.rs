//! Linux's page allocator, with one zone and no per-CPU lists. It keeps its lists in an array of
//! `struct page` at the start of memory, and never touches a free page.

use super::buddy::{Buddy, Layout};
use super::paging::Frames;
use crate::model::{HEAP_BASE, PAGE, STATIC_BASE};
use crate::probe::Probe;

pub(crate) const STRUCT_PAGE_BYTES: u64 = 64;
/// Where the caches above the page allocator keep their descriptors.
pub(crate) const CACHES_BASE: u64 = STATIC_BASE + PAGE;
const FREE_AREA_BYTES: u64 = 104;
/// The largest block that a real kernel has.
const MOST_COMPOUND_PAGES: u64 = 1024;

pub(crate) type LinuxPages = Buddy<PageArray>;

pub(crate) struct PageArray {
    pub bytes: u64,
}

pub(crate) fn struct_page(address: u64) -> u64 {
    HEAP_BASE + address.saturating_sub(HEAP_BASE) / PAGE * STRUCT_PAGE_BYTES
}

impl LinuxPages {
    pub fn with_heap(heap_bytes: u64) -> Self {
        let end = HEAP_BASE + heap_bytes / PAGE * PAGE;
        let first = struct_page(end).next_multiple_of(PAGE);
        Self::new(
            PageArray { bytes: struct_page(end) - HEAP_BASE },
            std::slice::from_ref(&(first..end)),
        )
    }
}

impl Layout for PageArray {
    const USES_LIST_ENDS: bool = true;

    fn head_address(order: usize) -> u64 {
        STATIC_BASE + FREE_AREA_BYTES * order as u64
    }

    fn links_address(block: u64) -> u64 {
        struct_page(block) + 8
    }

    fn note_listed(&self, block: u64, _: u64, probe: &mut impl Probe) {
        probe.write(struct_page(block) + 40, 12);
    }

    /// Each page of a compound one points to its head.
    fn note_use(&self, block: u64, bytes: u64, probe: &mut impl Probe) {
        probe
            .write(struct_page(block), (bytes / PAGE).min(MOST_COMPOUND_PAGES) * STRUCT_PAGE_BYTES);
    }

    fn note_test(&self, block: u64, probe: &mut impl Probe) {
        probe.read(struct_page(block) + 40, 12);
    }
}

impl Frames for LinuxPages {
    fn take(&mut self, bytes: u64, probe: &mut impl Probe) -> Option<u64> {
        Buddy::take(self, bytes, probe).ok().map(|block| block.start)
    }

    fn give(&mut self, frame: u64, bytes: u64, probe: &mut impl Probe) {
        Buddy::give(self, frame..frame + bytes, probe);
    }
}
