//! A binary buddy allocator of pages. A [`Layout`] says where its metadata lies.

use std::ops::Range;

use super::list::{Links, List, Nodes};
use super::sparse::Sparse;
use crate::model::{HEAP_BASE, HEAP_FULL, PAGE};
use crate::probe::{Probe, Unobserved};
use crate::{Cause, Footprint};

const ORDERS: usize = 33;

pub(crate) trait Layout {
    /// Whether a block that will probably merge soon goes to the end of its list, as do the blocks
    /// of new memory.
    const USES_LIST_ENDS: bool;

    fn head_address(order: usize) -> u64;

    /// Of a free block's links.
    fn links_address(block: u64) -> u64;

    /// Reports what else is written when a block is put on a list.
    fn note_listed(&self, block: u64, bytes: u64, probe: &mut impl Probe);

    /// Reports what is written when a block is handed out or comes back.
    fn note_use(&self, block: u64, bytes: u64, probe: &mut impl Probe);

    /// Reports what is read to tell whether a block is free.
    fn note_test(&self, block: u64, probe: &mut impl Probe);
}

#[derive(Clone, Copy, Default)]
struct Page {
    links: Links,
    /// One more than its order, if a free block starts here.
    listed: u8,
}

/// A node's id is its page's number. Page 0 is always metadata.
struct Pages<L> {
    table: Sparse<Page>,
    layout: L,
}

fn number_of(block: u64) -> u64 {
    block.wrapping_sub(HEAP_BASE) / PAGE
}

fn block_of(id: u32) -> u64 {
    HEAP_BASE + u64::from(id) * PAGE
}

impl<L: Layout> Nodes for Pages<L> {
    fn links(&self, id: u32) -> Links {
        self.table.get(id.into()).links
    }

    fn links_mut(&mut self, id: u32) -> &mut Links {
        &mut self.table.get_mut(id.into()).links
    }

    fn address(&self, id: u32) -> u64 {
        L::links_address(block_of(id))
    }
}

/// The largest aligned blocks that make up a range of pages, with their orders.
fn blocks_in(mut pages: Range<u64>) -> impl Iterator<Item = (u64, usize)> {
    std::iter::from_fn(move || {
        let block = pages.clone().next()?;
        let order =
            (block.trailing_zeros().min((pages.end - block).ilog2()) - PAGE.ilog2()) as usize;
        pages.start += PAGE << order;
        Some((block, order))
    })
}

pub(crate) struct Buddy<L> {
    lists: [List; ORDERS],
    pages: Pages<L>,
    /// The pages in use. This is a system's page allocator, so a free page is anyone's.
    pub taken: Footprint,
    top: u64,
}

impl<L: Layout> Buddy<L> {
    /// `memory` is in the order that it is added.
    pub fn new(layout: L, memory: &[Range<u64>]) -> Self {
        let end = memory.iter().map(|pages| pages.end).max().unwrap_or(HEAP_BASE);
        let mut buddy = Self {
            lists: std::array::from_fn(|order| List::at(L::head_address(order))),
            pages: Pages { table: Sparse::new(number_of(end)), layout },
            taken: Footprint::default(),
            top: HEAP_BASE,
        };
        for (block, order) in memory.iter().cloned().flat_map(blocks_in) {
            buddy.link(block, order, L::USES_LIST_ENDS, &mut Unobserved(0));
        }
        buddy
    }

    pub fn layout(&self) -> &L {
        &self.pages.layout
    }

    /// Rounds `bytes` up to a power of two pages.
    #[inline]
    pub fn take(&mut self, bytes: u64, probe: &mut impl Probe) -> Result<Range<u64>, Cause> {
        let wanted = bytes.div_ceil(PAGE).next_power_of_two().ilog2() as usize;
        let (found, block) = (wanted..ORDERS)
            .find_map(|order| Some((order, block_of(self.lists[order].first(probe)?))))
            .ok_or(HEAP_FULL)?;
        self.unlink(block, found, probe);
        for order in (wanted..found).rev() {
            self.link(block + (PAGE << order), order, false, probe);
        }
        let bytes = PAGE << wanted;
        self.layout().note_use(block, bytes, probe);
        self.taken.grow(bytes);
        self.top = self.top.max(block + bytes);
        Ok(block..block + bytes)
    }

    /// Takes back any pages that are in use.
    #[inline]
    pub fn give(&mut self, pages: Range<u64>, probe: &mut impl Probe) {
        self.taken.bytes -= pages.end - pages.start;
        for (mut block, mut order) in blocks_in(pages) {
            self.layout().note_use(block, PAGE << order, probe);
            while self.is_free(block ^ (PAGE << order), order, probe) {
                self.unlink(block ^ (PAGE << order), order, probe);
                (block, order) = (block & !(PAGE << order), order + 1);
            }
            let parents_buddy = (block & !(PAGE << order)) ^ (PAGE << (order + 1));
            let at_end = L::USES_LIST_ENDS && self.is_free(parents_buddy, order + 1, probe);
            self.link(block, order, at_end, probe);
        }
    }

    /// Those below the highest block so far.
    pub fn holds_page(&self, address: u64) -> bool {
        (HEAP_BASE..self.top).contains(&address)
    }

    /// Reports the making of the lists.
    pub fn start_up(&self, probe: &mut impl Probe) {
        for (order, list) in self.lists.iter().enumerate() {
            probe.write(list.address, 16);
            for block in list.iter(&self.pages).map(block_of) {
                probe.write(L::links_address(block), 16);
                self.layout().note_listed(block, PAGE << order, probe);
            }
        }
    }

    #[inline(always)]
    fn is_free(&self, block: u64, order: usize, probe: &mut impl Probe) -> bool {
        self.layout().note_test(block, probe);
        usize::from(self.pages.table.get(number_of(block)).listed) == order + 1
    }

    #[inline(always)]
    fn link(&mut self, block: u64, order: usize, at_end: bool, probe: &mut impl Probe) {
        let id = number_of(block) as u32;
        self.pages.table.get_mut(id.into()).listed = order as u8 + 1;
        if at_end {
            self.lists[order].push_back(&mut self.pages, id, probe);
        } else {
            self.lists[order].push_front(&mut self.pages, id, probe);
        }
        self.layout().note_listed(block, PAGE << order, probe);
    }

    #[inline(always)]
    fn unlink(&mut self, block: u64, order: usize, probe: &mut impl Probe) {
        self.pages.table.get_mut(number_of(block)).listed = 0;
        self.lists[order].remove(&mut self.pages, number_of(block) as u32, probe);
    }
}
