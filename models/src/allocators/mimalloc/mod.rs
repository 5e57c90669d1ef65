//! mimalloc 1.6 as Unikraft ports it: each thread has a queue of pages for each size, and sets up
//! nothing until it is needed.

mod page;
mod regions;
mod segments;

use self::page::Page;
use self::regions::{DESCRIPTOR_BYTES, Regions, SEGMENT, huge_block_bytes};
use self::segments::{LARGEST_LARGE, LARGEST_MEDIUM, Queues, Segments};
use crate::model::{HEAP_BASE, Model, PAGE, Placed, STATIC_BASE};
use crate::parts::arena::Arena;
use crate::parts::list::List;
use crate::probe::Probe;
use crate::{Cause, Footprint};

/// Up to this size, a table leads straight to the first page.
const LARGEST_DIRECT: u64 = 1024;
/// Up to this size, a bin keeps its only page for a while when that empties.
const LARGEST_RETIRED: u64 = 4096;
const REPRIEVES: u8 = 16;
/// The last bin stands for objects that have a segment each.
const BINS: usize = 74;
const HUGE: usize = BINS - 1;
const QUEUES_OFFSET: u64 = 1048;
const HEAP_BYTES: u64 = 3040;
/// The address of the empty heap that threads share until they allocate.
const NOT_SET_UP: u64 = STATIC_BASE + PAGE;

/// Even numbers of words up to 8, and then four sizes to each doubling.
#[inline(always)]
fn bin_of(size: u64) -> usize {
    match size.div_ceil(8) {
        ..=1 => 1,
        words @ 2..=8 => words.next_multiple_of(2) as usize,
        words => {
            let log2 = (words - 1).ilog2();
            4 * log2 as usize + ((words - 1) >> (log2 - 2)) as usize - 7
        }
    }
}

fn block_bytes_of(bin: usize) -> u64 {
    let (log2, quarter) = (bin.div_ceil(4), (bin as u64 + 3) % 4);
    8 * if bin <= 8 { bin as u64 } else { (5 + quarter) << (log2 - 2) }
}

struct Heap {
    address: u64,
    /// Full pages are on none.
    bins: [List; BINS],
    segments: Queues,
    /// Freed by other threads.
    delayed: Vec<Placed>,
}

impl Heap {
    fn at(address: u64) -> Self {
        Self {
            address,
            bins: std::array::from_fn(|bin| List::at(address + QUEUES_OFFSET + 24 * bin as u64)),
            segments: Queues::at(address + HEAP_BYTES),
            delayed: Vec::new(),
        }
    }
}

pub(crate) struct Mimalloc {
    /// By thread.
    heaps: Vec<Heap>,
    pages: Arena<Page>,
    segments: Segments,
}

impl Mimalloc {
    pub fn new(heap_bytes: u64, as_published: bool) -> Self {
        let segments = Segments::new(Regions::new(heap_bytes, as_published));
        Self { heaps: Vec::new(), pages: Arena::default(), segments }
    }

    /// The first thread's is static. A thread that only frees has none.
    #[cold]
    fn add_heap(&mut self, probe: &mut impl Probe) -> Result<(), Cause> {
        let thread = probe.thread();
        let address =
            if thread == 0 { STATIC_BASE } else { self.segments.regions.bump(PAGE, 8)? };
        probe.write(address, PAGE);
        self.heaps.resize_with(self.heaps.len().max(thread + 1), || Heap::at(NOT_SET_UP));
        self.heaps[thread] = Heap::at(address);
        Ok(())
    }

    /// The first page for a small size, if it has a block ready.
    #[inline(always)]
    fn ready_page(&self, size: u64, probe: &mut impl Probe) -> Option<u32> {
        let heap = self.heaps.get(probe.thread()).filter(|_| size <= LARGEST_DIRECT)?;
        heap.bins[bin_of(size)].first(probe).filter(|&id| !self.pages[id].free.is_empty())
    }

    #[inline(always)]
    fn take_block(&mut self, id: u32, probe: &mut impl Probe) -> Placed {
        let page = &mut self.pages[id];
        let block = page.free.pop().expect("the page has one ready");
        page.used += 1;
        page.touch(probe);
        probe.read(block, 8);
        Placed::whole(block, page.free.bytes, id)
    }

    #[inline(never)]
    fn find_page(&mut self, size: u64, probe: &mut impl Probe) -> Result<u32, Cause> {
        let thread = probe.thread();
        if self.heaps.get(thread).is_none_or(|heap| heap.address == NOT_SET_UP) {
            self.add_heap(probe)?;
        }
        probe.write(self.heaps[thread].address + HEAP_BYTES - 216, 8);
        while let Some(placed) = self.heaps[thread].delayed.pop() {
            self.pages[placed.handle].tells_owner = true;
            self.pages[placed.handle].collect(probe);
            self.free_at_home(placed, probe);
        }
        if size > LARGEST_LARGE {
            return self.add_page(HUGE, huge_block_bytes(size), probe);
        }
        let bin = bin_of(size);
        let queue = &mut self.heaps[thread].bins[bin];
        while let Some(id) = queue.first(probe) {
            if self.pages[id].find_room(probe) {
                self.pages[id].reprieves = 0;
                return Ok(id);
            }
            self.pages[id].is_full = true;
            queue.remove(&mut self.pages, id, probe);
        }
        // It tries twice.
        self.expire_empty_pages(probe);
        self.add_page(bin, block_bytes_of(bin), probe).or_else(|_| {
            self.expire_empty_pages(probe);
            self.add_page(bin, block_bytes_of(bin), probe)
        })
    }

    fn add_page(
        &mut self,
        bin: usize,
        block_bytes: u64,
        probe: &mut impl Probe,
    ) -> Result<u32, Cause> {
        let heap = &mut self.heaps[probe.thread()];
        let place = self.segments.take_page(&mut heap.segments, block_bytes, probe)?;
        let id = self
            .pages
            .add(place.descriptor + 48, Page::new(place, block_bytes, probe.thread(), bin));
        self.pages[id].find_room(probe);
        heap.bins[bin].push_front(&mut self.pages, id, probe);
        Ok(id)
    }

    fn release_page(&mut self, id: u32, probe: &mut impl Probe) {
        let (heap, bin) = (&mut self.heaps[self.pages[id].thread], self.pages[id].bin);
        if !self.pages[id].is_full {
            heap.bins[bin].remove(&mut self.pages, id, probe);
        }
        self.segments.give_page(&mut heap.segments, self.pages.remove(id).place, probe);
    }

    fn expire_empty_pages(&mut self, probe: &mut impl Probe) {
        for bin in 1..=bin_of(LARGEST_RETIRED) {
            let Some(id) = self.heaps[probe.thread()].bins[bin].first(probe) else { continue };
            let page = &mut self.pages[id];
            page.touch(probe);
            match (page.reprieves, page.used) {
                (1, 0) => self.release_page(id, probe),
                (2.., 0) => page.reprieves -= 1,
                _ => page.reprieves = 0,
            }
        }
    }

    #[inline(always)]
    fn free_at_home(&mut self, placed: Placed, probe: &mut impl Probe) {
        let (id, page) = (placed.handle, &mut self.pages[placed.handle]);
        page.freed_by_owner.push(placed.block.start);
        page.used -= 1;
        if page.used > 0 && !page.is_full {
            return;
        }
        let queue = &mut self.heaps[page.thread].bins[page.bin];
        if page.used > 0 {
            page.is_full = false;
            queue.push_back(&mut self.pages, id, probe);
        } else if page.free.bytes <= LARGEST_RETIRED && !page.is_full && queue.len() == 1 {
            page.reprieves = REPRIEVES;
        } else {
            self.release_page(id, probe);
        }
    }
}

impl Model for Mimalloc {
    const ALIGNMENT: u64 = 8;

    #[inline(always)]
    fn allocate(&mut self, size: u64, probe: &mut impl Probe) -> Result<Placed, Cause> {
        let id = match self.ready_page(size, probe) {
            Some(id) => id,
            None => self.find_page(size, probe)?,
        };
        Ok(self.take_block(id, probe))
    }

    fn allocate_aligned(
        &mut self,
        size: u64,
        align: u64,
        probe: &mut impl Probe,
    ) -> Result<Placed, Cause> {
        let next_block = self.ready_page(size, probe).and_then(|id| self.pages[id].free.peek());
        let is_aligned = (align == 16 && size > 8)
            || next_block.is_some_and(|block| block.is_multiple_of(align))
            || (size <= LARGEST_MEDIUM && size.is_multiple_of(align));
        Ok(self.allocate(if is_aligned { size } else { size + align - 1 }, probe)?.offset(0, align))
    }

    #[inline(always)]
    fn free(&mut self, placed: Placed, probe: &mut impl Probe) {
        let page = &mut self.pages[placed.handle];
        probe.read(page.place.descriptor / SEGMENT * SEGMENT + 104, 16);
        page.touch(probe);
        probe.write(placed.block.start, 8);
        if page.thread == probe.thread() || page.bin == HUGE {
            self.free_at_home(placed, probe);
        } else if std::mem::take(&mut page.tells_owner) {
            let owner = &mut self.heaps[page.thread];
            probe.write(owner.address + HEAP_BYTES - 216, 8);
            owner.delayed.push(placed);
        } else {
            page.freed_by_others.push(placed.block.start);
        }
    }

    fn resize(&mut self, placed: Placed, size: u64, probe: &mut impl Probe) -> Option<Placed> {
        self.pages[placed.handle].touch(probe);
        (placed.usable_bytes() / 2..=placed.usable_bytes()).contains(&size).then_some(placed)
    }

    /// Unikraft has no demand paging, so all of a region counts.
    fn footprint(&self) -> Footprint {
        Footprint::of(self.segments.regions.top - HEAP_BASE)
    }

    fn start_up(&self, probe: &mut impl Probe) {
        probe.write(HEAP_BASE, 128);
        probe.write(HEAP_BASE + DESCRIPTOR_BYTES - 128, 128);
    }
}
