//! Unikraft's binary buddy page allocator under the `ifpages` wrapper, which gives every object
//! whole pages and a header at the start of the first.

use rustc_hash::FxHashMap;

use crate::model::{HEAP_BASE, HEAP_FULL, Model, Placed, Probe, Unobserved};
use crate::{Cause, Footprint};

const PAGE: u64 = 4096;
const ORDERS: usize = 52;
/// `ifpages` writes 24 bytes and sets aside 32.
const HEADER_BYTES: u64 = 24;
const HEADER_ROOM: u64 = 32;
/// Links and order, at the start of a free chunk.
const CHUNK_HEAD_BYTES: u64 = 24;

/// The first page holds the list heads; the region's descriptor and bitmap follow it.
const HEADS_ADDRESS: u64 = HEAP_BASE + 8;
const REGION_ADDRESS: u64 = HEAP_BASE + PAGE;
const BITMAP_ADDRESS: u64 = REGION_ADDRESS + 40;

#[derive(Clone, Copy)]
struct FreeChunk {
    order: usize,
    previous: Option<u64>,
    next: Option<u64>,
}

pub(crate) struct BinaryBuddy {
    heads: [Option<u64>; ORDERS],
    free_chunks: FxHashMap<u64, FreeChunk>,
    first_page: u64,
    footprint: Footprint,
    top: u64,
}

impl BinaryBuddy {
    pub fn new(heap_bytes: u64) -> Self {
        let end = HEAP_BASE + heap_bytes / PAGE * PAGE;
        let first_page =
            (BITMAP_ADDRESS + ((end - REGION_ADDRESS) / PAGE).div_ceil(8)).next_multiple_of(PAGE);
        let metadata = first_page - HEAP_BASE;
        let mut buddy = Self {
            heads: [None; ORDERS],
            free_chunks: FxHashMap::default(),
            first_page,
            footprint: Footprint { bytes: metadata, peak_bytes: metadata },
            top: first_page,
        };
        let mut chunk = first_page;
        while chunk < end {
            let order = (chunk.trailing_zeros().min((end - chunk).ilog2()) - PAGE.ilog2()) as usize;
            buddy.link(chunk, order, &mut Unobserved);
            chunk += PAGE << order;
        }
        buddy
    }

    fn link(&mut self, chunk: u64, order: usize, probe: &mut impl Probe) {
        let next = self.heads[order].replace(chunk);
        self.free_chunks.insert(chunk, FreeChunk { order, previous: None, next });
        if let Some(next) = next {
            self.neighbour(next, probe).previous = Some(chunk);
        }
        probe.write(HEADS_ADDRESS + 8 * order as u64, 8);
        probe.write(chunk, CHUNK_HEAD_BYTES);
        probe.write(chunk + (PAGE << order) - 4, 4);
    }

    fn unlink(&mut self, chunk: u64, probe: &mut impl Probe) {
        let FreeChunk { order, previous, next } = *self.neighbour(chunk, probe);
        self.free_chunks.remove(&chunk);
        match previous {
            Some(previous) => self.neighbour(previous, probe).next = next,
            None => {
                self.heads[order] = next;
                probe.write(HEADS_ADDRESS + 8 * order as u64, 8);
            }
        }
        if let Some(next) = next {
            self.neighbour(next, probe).previous = previous;
        }
    }

    fn neighbour(&mut self, chunk: u64, probe: &mut impl Probe) -> &mut FreeChunk {
        probe.write(chunk, CHUNK_HEAD_BYTES);
        self.free_chunks.get_mut(&chunk).expect("lists link only free chunks")
    }

    /// The word with the page's bit.
    fn bitmap_word(&self, page: u64) -> u64 {
        BITMAP_ADDRESS + page.saturating_sub(self.first_page) / PAGE / 64 * 8
    }

    fn mark_in_bitmap(&self, chunk: u64, bytes: u64, probe: &mut impl Probe) {
        let first = self.bitmap_word(chunk);
        probe.read(REGION_ADDRESS, BITMAP_ADDRESS - REGION_ADDRESS);
        probe.write(first, self.bitmap_word(chunk + bytes - PAGE) + 8 - first);
    }

    fn take_pages(&mut self, size: u64, probe: &mut impl Probe) -> Result<Placed, Cause> {
        let wanted = size.div_ceil(PAGE).next_power_of_two().ilog2() as usize;
        let (found, chunk) = (wanted..ORDERS)
            .inspect(|&order| probe.read(HEADS_ADDRESS + 8 * order as u64, 8))
            .find_map(|order| Some((order, self.heads[order]?)))
            .ok_or(HEAP_FULL)?;
        self.unlink(chunk, probe);
        for order in (wanted..found).rev() {
            self.link(chunk + (PAGE << order), order, probe);
        }
        let bytes = PAGE << wanted;
        self.mark_in_bitmap(chunk, bytes, probe);
        self.footprint.bytes += bytes;
        self.footprint.peak_bytes = self.footprint.peak_bytes.max(self.footprint.bytes);
        self.top = self.top.max(chunk + bytes);
        Ok(Placed::new(chunk, chunk, bytes, 0))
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
        let placed = self.take_pages(size + padding, probe)?.offset(HEADER_ROOM, align);
        probe.write(header_of(placed), HEADER_BYTES);
        Ok(placed)
    }

    fn free(&mut self, placed: Placed, probe: &mut impl Probe) {
        let (mut chunk, bytes) = (placed.block.start, placed.block.bytes);
        let mut order = (bytes / PAGE).ilog2() as usize;
        probe.read(header_of(placed), HEADER_BYTES);
        self.mark_in_bitmap(chunk, bytes, probe);
        self.footprint.bytes -= bytes;
        loop {
            let buddy = chunk ^ (PAGE << order);
            probe.read(self.bitmap_word(buddy), 8);
            match self.free_chunks.get(&buddy) {
                Some(free) if free.order == order => self.unlink(buddy, probe),
                Some(_) => break probe.read(buddy, CHUNK_HEAD_BYTES),
                None => break,
            }
            (chunk, order) = (chunk.min(buddy), order + 1);
        }
        self.link(chunk, order, probe);
    }

    fn high_water(&self) -> u64 {
        self.top
    }

    /// Only pages in use count: this is the system's page allocator, so a free page is anyone's.
    fn footprint(&self) -> Footprint {
        self.footprint
    }
}
