//! Unikraft's binary buddy page allocator under the `ifpages` wrapper, which gives every object
//! whole pages and a header at the start of the first.

use std::ops::Range;

use crate::model::{HEAP_BASE, Mapper, Model, PAGE, Placed};
use crate::parts::buddy::{Buddy, Layout};
use crate::probe::{Probe, Unobserved};
use crate::{Cause, Footprint};

/// `ifpages` writes 24 bytes and sets aside 32.
const HEADER_BYTES: u64 = 24;
const HEADER_ROOM: u64 = 32;
/// Each region starts with a descriptor and a bit for each page.
const DESCRIPTOR_BYTES: u64 = 40;

struct Region {
    descriptor: u64,
    pages: Range<u64>,
}

/// Latest first.
struct Regions(Vec<Region>);

impl Regions {
    /// The word with the page's bit.
    fn bitmap_word(&self, page: u64, probe: &mut impl Probe) -> Option<u64> {
        let mut regions =
            self.0.iter().inspect(|region| probe.read(region.descriptor, DESCRIPTOR_BYTES));
        let region = regions.find(|region| region.pages.contains(&page))?;
        Some(region.descriptor + DESCRIPTOR_BYTES + (page - region.pages.start) / PAGE / 64 * 8)
    }
}

impl Layout for Regions {
    const USES_LIST_ENDS: bool = false;

    fn head_address(order: usize) -> u64 {
        HEAP_BASE + 112 + 16 * order as u64
    }

    fn links_address(block: u64) -> u64 {
        block
    }

    /// A free block has its order at both ends.
    fn note_listed(&self, block: u64, bytes: u64, probe: &mut impl Probe) {
        probe.write(block + 16, 4);
        probe.write(block + bytes - 4, 4);
    }

    fn note_use(&self, block: u64, bytes: u64, probe: &mut impl Probe) {
        if let Some(word) = self.bitmap_word(block, probe) {
            probe.write(word, (bytes / PAGE).div_ceil(64) * 8);
        }
    }

    fn note_test(&self, block: u64, probe: &mut impl Probe) {
        if let Some(word) = self.bitmap_word(block, probe) {
            probe.read(word, 8);
        }
    }
}

pub(crate) struct BinaryBuddy {
    pages: Buddy<Regions>,
    metadata_bytes: u64,
}

impl BinaryBuddy {
    pub fn new(heap_bytes: u64) -> Self {
        Self::in_regions(std::slice::from_ref(&(0..heap_bytes / PAGE * PAGE)))
    }

    /// `offsets` are of three whole pages or more, and apart. The lists take the very first page.
    pub fn in_regions(offsets: &[Range<u64>]) -> Self {
        let region = |(index, offsets): (usize, &Range<u64>)| {
            let descriptor = HEAP_BASE + offsets.start + if index == 0 { PAGE } else { 0 };
            let bitmap_bytes = ((HEAP_BASE + offsets.end - descriptor) / PAGE).div_ceil(8);
            let first = (descriptor + DESCRIPTOR_BYTES + bitmap_bytes).next_multiple_of(PAGE);
            Region { descriptor, pages: first..HEAP_BASE + offsets.end }
        };
        let regions: Vec<Region> = offsets.iter().enumerate().map(region).rev().collect();
        let memory: Vec<_> = regions.iter().rev().map(|region| region.pages.clone()).collect();
        let bitmaps: u64 =
            regions.iter().map(|region| region.pages.start - region.descriptor).sum();
        Self { pages: Buddy::new(Regions(regions), &memory), metadata_bytes: PAGE + bitmaps }
    }
}

/// A page-aligned object has its header in the page before it.
fn header_of(placed: Placed) -> u64 {
    (placed.block.address - 1) / PAGE * PAGE
}

impl Model for BinaryBuddy {
    /// Objects are 32-aligned too, but an aligned call takes its own path, with other padding.
    const ALIGNMENT: u64 = 1;

    fn allocate(&mut self, size: u64, probe: &mut impl Probe) -> Result<Placed, Cause> {
        self.allocate_aligned(size, 1, probe)
    }

    fn allocate_aligned(
        &mut self,
        size: u64,
        align: u64,
        probe: &mut impl Probe,
    ) -> Result<Placed, Cause> {
        let padding = match align {
            ..HEADER_ROOM => HEADER_ROOM,
            HEADER_ROOM..PAGE => align + HEADER_BYTES,
            PAGE => PAGE,
            _ => align + PAGE,
        };
        let block = self.pages.take(size + padding, probe)?;
        let placed =
            Placed::whole(block.start, block.end - block.start, 0).offset(HEADER_ROOM, align);
        probe.write(header_of(placed), HEADER_BYTES);
        Ok(placed)
    }

    fn free(&mut self, placed: Placed, probe: &mut impl Probe) {
        probe.read(header_of(placed), HEADER_BYTES);
        self.pages.give(placed.block.start..placed.block.end(), probe);
    }

    fn footprint(&self) -> Footprint {
        self.pages.taken.map(|bytes| bytes + self.metadata_bytes)
    }

    fn holds_page(&self, address: u64) -> bool {
        self.pages.holds_page(address)
    }

    fn start_up(&self, probe: &mut impl Probe) {
        probe.write(HEAP_BASE, PAGE);
        for region in &self.pages.layout().0 {
            probe.write(region.descriptor, region.pages.start - region.descriptor);
        }
        self.pages.start_up(probe);
    }

    fn mapper(&mut self) -> Option<&mut dyn Mapper> {
        Some(self)
    }
}

impl Mapper for BinaryBuddy {
    fn map(&mut self, thread: u32, bytes: u64) -> Result<Range<u64>, Cause> {
        self.pages.take(bytes, &mut Unobserved(thread))
    }

    fn unmap(&mut self, thread: u32, pages: Range<u64>) {
        self.pages.give(pages, &mut Unobserved(thread));
    }
}
