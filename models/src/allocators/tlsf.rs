//! TLSF 2.4.6, as Unikraft ships it: two-level segregated fit with immediate coalescing.
//!
//! The original indexes blocks under 1 GiB. The model has more first-level rows, so that larger
//! heaps work, but keeps the original's control block in size and layout.

use crate::model::{HEAP_BASE, HEAP_FULL, Model, Placed};
use crate::probe::{Probe, Unobserved};
use crate::table::append;
use crate::{Cause, Footprint};

const HEADER_BYTES: u64 = 16;
/// A free block keeps its two list links in its payload.
const MIN_PAYLOAD: u64 = 16;
const COLUMNS_LOG2: u32 = 5;
const COLUMNS: usize = 1 << COLUMNS_LOG2;
const ROWS: usize = 64;
/// Payloads below this share row 0.
const SMALL_PAYLOAD: u64 = 128;

const ORIGINAL_ROWS: usize = 24;
const ROW_BITMAP_ADDRESS: u64 = HEAP_BASE + 16;
const COLUMN_BITMAPS_ADDRESS: u64 = HEAP_BASE + 20;
const HEADS_ADDRESS: u64 = HEAP_BASE + 120;
/// After the control block and the block that describes the memory area.
const FIRST_BLOCK: u64 = HEAP_BASE + 6272 + 32;

/// Node 0 stands for the used blocks at both ends of the heap, and for the end of a list.
const NONE: u32 = 0;
const USED: u16 = u16::MAX;

#[derive(Clone, Copy)]
struct Node {
    start: u64,
    payload: u64,
    below: u32,
    above: u32,
    previous_free: u32,
    next_free: u32,
    /// The free list that holds it, or `USED`.
    list: u16,
}

pub(crate) struct Tlsf {
    nodes: Vec<Node>,
    spare_nodes: Vec<u32>,
    row_bitmap: u64,
    column_bitmaps: [u32; ROWS],
    heads: Box<[u32; ROWS * COLUMNS]>,
    top: u64,
}

fn list_of(payload: u64) -> usize {
    if payload < SMALL_PAYLOAD {
        return payload as usize / (SMALL_PAYLOAD as usize / COLUMNS);
    }
    let log2 = payload.ilog2();
    let row = (log2 + 1 - SMALL_PAYLOAD.ilog2()) as usize;
    (row * COLUMNS + (payload >> (log2 - COLUMNS_LOG2)) as usize - COLUMNS) % (ROWS * COLUMNS)
}

fn head_address(list: usize) -> u64 {
    HEADS_ADDRESS + 8 * list.min(ORIGINAL_ROWS * COLUMNS - 1) as u64
}

fn column_bitmap_address(row: usize) -> u64 {
    COLUMN_BITMAPS_ADDRESS + 4 * row.min(ORIGINAL_ROWS - 1) as u64
}

impl Tlsf {
    pub fn new(heap_bytes: u64) -> Self {
        let last = (HEAP_BASE + heap_bytes - HEADER_BYTES) / 16 * 16;
        let end = Node {
            start: last,
            payload: 0,
            below: NONE,
            above: NONE,
            previous_free: NONE,
            next_free: NONE,
            list: USED,
        };
        let whole = Node { start: FIRST_BLOCK, payload: last - FIRST_BLOCK - HEADER_BYTES, ..end };
        let mut tlsf = Self {
            nodes: vec![end, whole],
            spare_nodes: Vec::new(),
            row_bitmap: 0,
            column_bitmaps: [0; ROWS],
            heads: Box::new([NONE; ROWS * COLUMNS]),
            top: FIRST_BLOCK,
        };
        tlsf.link(1, &mut Unobserved(0));
        tlsf
    }

    #[inline(always)]
    fn node(&mut self, id: u32) -> &mut Node {
        &mut self.nodes[id as usize]
    }

    /// Reports a write to the list links of a block, if there is one.
    #[inline(always)]
    fn touch_links(&self, id: u32, probe: &mut impl Probe) {
        if let Some(node) = self.nodes.get(id as usize).filter(|_| id != NONE) {
            probe.write(node.start + HEADER_BYTES, MIN_PAYLOAD);
        }
    }

    #[inline(always)]
    fn link(&mut self, id: u32, probe: &mut impl Probe) {
        let node = &mut self.nodes[id as usize];
        let list = list_of(node.payload);
        let (row, next) = (list / COLUMNS, std::mem::replace(&mut self.heads[list], id));
        (node.list, node.previous_free, node.next_free) = (list as u16, NONE, next);
        probe.write(node.start, HEADER_BYTES + MIN_PAYLOAD);
        self.node(next).previous_free = id;
        self.column_bitmaps[row] |= 1 << (list % COLUMNS);
        self.row_bitmap |= 1 << row;
        self.touch_links(next, probe);
        probe.write(head_address(list), 8);
        probe.write(column_bitmap_address(row), 4);
        probe.write(ROW_BITMAP_ADDRESS, 4);
    }

    #[inline(always)]
    fn unlink(&mut self, id: u32, probe: &mut impl Probe) {
        let node = self.node(id);
        let (previous, next) = (node.previous_free, node.next_free);
        let list = usize::from(std::mem::replace(&mut node.list, USED)) % (ROWS * COLUMNS);
        probe.write(node.start, HEADER_BYTES + MIN_PAYLOAD);
        self.node(next).previous_free = previous;
        self.touch_links(next, probe);
        if previous != NONE {
            self.node(previous).next_free = next;
            return self.touch_links(previous, probe);
        }
        self.heads[list] = next;
        probe.write(head_address(list), 8);
        if next == NONE {
            let row = list / COLUMNS;
            self.column_bitmaps[row] &= !(1 << (list % COLUMNS));
            self.row_bitmap &= !(u64::from(self.column_bitmaps[row] == 0) << row);
            probe.write(column_bitmap_address(row), 4);
        }
    }

    /// The head of the first list from `list` on that has a block.
    #[inline(always)]
    fn first_from(&self, list: usize, probe: &mut impl Probe) -> Option<u32> {
        let mut row = list / COLUMNS;
        let mut columns = self.column_bitmaps[row] & (u32::MAX << (list % COLUMNS));
        probe.read(column_bitmap_address(row), 4);
        if columns == 0 {
            row = (self.row_bitmap & (u64::MAX << 1 << row)).trailing_zeros() as usize;
            columns = *self.column_bitmaps.get(row)?;
            probe.read(ROW_BITMAP_ADDRESS, 4);
            probe.read(column_bitmap_address(row), 4);
        }
        self.heads.get(row * COLUMNS + columns.trailing_zeros() as usize).copied()
    }

    /// Cuts a used block down to `payload`, if the rest makes a block, and hands it out.
    #[inline(always)]
    fn trim(&mut self, id: u32, payload: u64, probe: &mut impl Probe) -> Placed {
        let mut node = *self.node(id);
        probe.write(node.start + HEADER_BYTES + node.payload, HEADER_BYTES);
        if node.payload - payload >= HEADER_BYTES + MIN_PAYLOAD {
            let start = node.start + HEADER_BYTES + payload;
            let rest =
                Node { start, payload: node.payload - payload - HEADER_BYTES, below: id, ..node };
            let rest_id = self.add_node(rest);
            self.node(node.above).below = rest_id;
            (node.payload, node.above) = (payload, rest_id);
            *self.node(id) = node;
            self.link(rest_id, probe);
        }
        let placed =
            Placed::new(node.start + HEADER_BYTES, node.start, HEADER_BYTES + node.payload, id);
        self.top = self.top.max(placed.block.end());
        placed
    }

    #[inline(always)]
    fn add_node(&mut self, node: Node) -> u32 {
        if let Some(id) = self.spare_nodes.pop() {
            *self.node(id) = node;
            return id;
        }
        append(&mut self.nodes, node)
    }

    /// Joins a block with the one above it; neither is on a list.
    #[inline(always)]
    fn absorb(&mut self, id: u32, above: u32) {
        let absorbed = *self.node(above);
        let node = self.node(id);
        node.payload += HEADER_BYTES + absorbed.payload;
        node.above = absorbed.above;
        self.node(absorbed.above).below = id;
        self.spare_nodes.push(above);
    }

    #[inline(always)]
    fn absorb_above_if_free(&mut self, id: u32, probe: &mut impl Probe) {
        let node = *self.node(id);
        probe.read(node.start + HEADER_BYTES + node.payload, HEADER_BYTES);
        if self.node(node.above).list != USED {
            self.unlink(node.above, probe);
            self.absorb(id, node.above);
        }
    }
}

impl Model for Tlsf {
    const ALIGNMENT: u64 = 16;

    #[inline(always)]
    fn allocate(&mut self, size: u64, probe: &mut impl Probe) -> Result<Placed, Cause> {
        // The request itself is rounded up to where a list starts, so any block there fits.
        let step = 1 << (size | Self::ALIGNMENT << COLUMNS_LOG2).ilog2() >> COLUMNS_LOG2;
        let payload = (size + step - 1) & !(step - 1);
        let id = self.first_from(list_of(payload), probe).ok_or(HEAP_FULL)?;
        self.unlink(id, probe);
        Ok(self.trim(id, payload, probe))
    }

    #[inline(always)]
    fn free(&mut self, placed: Placed, probe: &mut impl Probe) {
        let mut id = placed.handle;
        probe.read(placed.block.start, HEADER_BYTES);
        self.absorb_above_if_free(id, probe);
        let below = self.node(id).below;
        if self.node(below).list != USED {
            self.unlink(below, probe);
            self.absorb(below, id);
            id = below;
        }
        self.link(id, probe);
        let node = self.node(id);
        probe.write(node.start + HEADER_BYTES + node.payload, HEADER_BYTES);
    }

    fn resize(&mut self, placed: Placed, size: u64, probe: &mut impl Probe) -> Option<Placed> {
        let node = *self.node(placed.handle);
        let above = *self.node(node.above);
        let payload = size.next_multiple_of(Self::ALIGNMENT);
        probe.read(node.start, HEADER_BYTES);
        let was_realigned = placed.block.address != node.start + HEADER_BYTES;
        if was_realigned
            || payload > node.payload + if above.list == USED { 0 } else { above.payload }
        {
            return None;
        }
        self.absorb_above_if_free(placed.handle, probe);
        Some(self.trim(placed.handle, payload, probe))
    }

    fn footprint(&self) -> Footprint {
        Footprint::of(self.top - HEAP_BASE)
    }

    fn start_up(&self, probe: &mut impl Probe) {
        probe.write(HEAP_BASE, FIRST_BLOCK + HEADER_BYTES + MIN_PAYLOAD - HEAP_BASE);
        probe.write(self.nodes[NONE as usize].start, HEADER_BYTES);
    }
}
