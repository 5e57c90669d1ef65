//! OSv's page-range allocator: free ranges on a list for each order, with the largest in a tree.
//! A bitmap marks both ends of each, so that neighbours merge.

use std::collections::BTreeMap;
use std::ops::Range;

use super::arena::Arena;
use super::list::{List, NONE};
use crate::Footprint;
use crate::model::{PAGE, Placed, STATIC_BASE};
use crate::probe::{Probe, Unobserved};

/// At the start of a range, free or in use.
const HEADER_BYTES: u64 = 56;
const LISTS: usize = 16;

#[derive(Clone, Copy)]
struct Free {
    start: u64,
    bytes: u64,
    /// Orders ranges of equal size in the tree.
    arrival: u64,
}

pub(crate) struct PageRanges {
    pub memory: Range<u64>,
    ranges: Arena<Free>,
    by_start: BTreeMap<u64, u32>,
    lists: [List; LISTS],
    /// By size and arrival.
    huge: BTreeMap<(u64, u64), u32>,
    arrivals: u64,
    pub taken: Footprint,
}

fn order_of(bytes: u64) -> usize {
    (bytes / PAGE).ilog2() as usize
}

/// The bytes in front of a large object, and those of its whole range.
pub(crate) fn large_layout(size: u64, align: u64) -> (u64, u64) {
    let offset = HEADER_BYTES.next_multiple_of(align.min(PAGE));
    (offset, (size + offset).next_multiple_of(PAGE))
}

impl PageRanges {
    /// `memory` is two whole pages or more.
    pub fn new(memory: Range<u64>) -> Self {
        let mut ranges = Self {
            memory,
            ranges: Arena::default(),
            by_start: BTreeMap::new(),
            lists: std::array::from_fn(|order| List::at(STATIC_BASE + 16 * order as u64)),
            huge: BTreeMap::new(),
            arrivals: 0,
            taken: Footprint::default(),
        };
        ranges.insert(ranges.past_bitmap(), &mut Unobserved(0));
        ranges
    }

    /// From the front of a range. Only one that `must_be_contiguous` searches the list that may or
    /// may not have a range large enough.
    pub fn take(
        &mut self,
        bytes: u64,
        must_be_contiguous: bool,
        probe: &mut impl Probe,
    ) -> Option<u64> {
        let sure_order = order_of(bytes.next_power_of_two()).min(LISTS);
        probe.read(STATIC_BASE + 16 * LISTS as u64, 16);
        let id = match (
            self.lists[sure_order..].iter().find(|list| list.len() > 0),
            self.huge.last_key_value(),
        ) {
            (Some(list), _) => list.first(probe)?,
            (None, Some((&(largest, _), &id))) => (largest >= bytes).then_some(id)?,
            (None, None) => {
                let list = self.lists[..sure_order].last().filter(|_| must_be_contiguous)?;
                list.iter(&self.ranges).find(|&id| self.inspect(id, probe).bytes >= bytes)?
            }
        };
        let range = self.remove(id, probe);
        self.insert(range.start + bytes..range.end, probe);
        Some(self.hand_out(range.start, bytes, probe))
    }

    /// From the end of a range, such that the byte at `offset` is aligned.
    pub fn take_aligned(
        &mut self,
        bytes: u64,
        offset: u64,
        align: u64,
        probe: &mut impl Probe,
    ) -> Option<u64> {
        let lists = self.lists.iter().skip(order_of(bytes).saturating_sub(1)).rev();
        let mut ids =
            self.huge.values().copied().chain(lists.flat_map(|list| list.iter(&self.ranges)));
        let (id, start) = ids.find_map(|id| {
            let free = self.inspect(id, probe);
            let latest = (free.start + free.bytes).checked_sub(bytes)?;
            let start = ((latest + offset) / align * align).checked_sub(offset)?;
            (start >= free.start).then_some((id, start))
        })?;
        drop(ids);
        let range = self.remove(id, probe);
        self.insert(start + bytes..range.end, probe);
        self.insert(range.start..start, probe);
        Some(self.hand_out(start, bytes, probe))
    }

    /// An object with the range's header in front of it.
    pub fn take_large(
        &mut self,
        size: u64,
        align: u64,
        must_be_contiguous: bool,
        probe: &mut impl Probe,
    ) -> Option<Placed> {
        let (offset, bytes) = large_layout(size, align);
        let start = match align {
            ..=PAGE => self.take(bytes, must_be_contiguous, probe)?,
            _ => self.take_aligned(bytes, offset, align, probe)?,
        };
        Some(Placed::new(start + offset, start, bytes, NONE))
    }

    /// Takes back any pages that are in use.
    pub fn give(&mut self, mut pages: Range<u64>, probe: &mut impl Probe) {
        self.taken.bytes -= pages.end - pages.start;
        probe.read(pages.start, 8);
        probe.read(self.bitmap_word(pages.start - PAGE), 8);
        probe.read(self.bitmap_word(pages.end), 8);
        let [lower, upper] = {
            let mut near = self.by_start.range(..=pages.end).rev().map(|(_, &id)| id).peekable();
            let upper = near.next_if(|&id| self.ranges[id].start == pages.end);
            [
                near.next_if(|&id| self.ranges[id].start + self.ranges[id].bytes == pages.start),
                upper,
            ]
        };
        if let Some(id) = lower {
            probe.read(pages.start - 8, 8);
            pages.start = self.remove(id, probe).start;
        }
        if let Some(id) = upper {
            pages.end = self.remove(id, probe).end;
        }
        self.insert(pages, probe);
    }

    pub fn is_taken(&self, address: u64) -> bool {
        let nearest = self.by_start.range(..=address).next_back().map(|(_, &id)| self.ranges[id]);
        self.past_bitmap().contains(&address)
            && nearest.is_none_or(|free| free.start + free.bytes <= address)
    }

    pub fn start_up(&self, probe: &mut impl Probe) {
        let Range { start, end } = self.memory;
        probe.write(STATIC_BASE, 16 * (LISTS as u64 + 1));
        probe.write(start, self.bitmap_word(end - PAGE) + 8 - start);
        self.by_start.keys().for_each(|&first| probe.write(first, HEADER_BYTES));
        probe.write(end - 8, 8);
    }

    fn past_bitmap(&self) -> Range<u64> {
        (self.bitmap_word(self.memory.end - PAGE) + 8).next_multiple_of(PAGE)..self.memory.end
    }

    fn bitmap_word(&self, page: u64) -> u64 {
        self.memory.start + (page - self.memory.start) / PAGE / 64 * 8
    }

    fn mark_ends(&self, start: u64, bytes: u64, probe: &mut impl Probe) {
        probe.write(start, 8);
        probe.write(self.bitmap_word(start), 8);
        probe.write(self.bitmap_word(start + bytes - PAGE), 8);
    }

    fn hand_out(&mut self, start: u64, bytes: u64, probe: &mut impl Probe) -> u64 {
        self.mark_ends(start, bytes, probe);
        self.taken.grow(bytes);
        start
    }

    fn inspect(&self, id: u32, probe: &mut impl Probe) -> Free {
        probe.read(self.ranges[id].start, HEADER_BYTES);
        self.ranges[id]
    }

    fn insert(&mut self, pages: Range<u64>, probe: &mut impl Probe) {
        if pages.is_empty() {
            return;
        }
        self.arrivals += 1;
        let free =
            Free { start: pages.start, bytes: pages.end - pages.start, arrival: self.arrivals };
        let id = self.ranges.add(free.start + HEADER_BYTES - 16, free);
        self.by_start.insert(free.start, id);
        match self.lists.get_mut(order_of(free.bytes)) {
            Some(list) => list.push_front(&mut self.ranges, id, probe),
            None => drop(self.huge.insert((free.bytes, free.arrival), id)),
        }
        probe.write(pages.end - 8, 8);
        self.mark_ends(free.start, free.bytes, probe);
    }

    fn remove(&mut self, id: u32, probe: &mut impl Probe) -> Range<u64> {
        let free = self.inspect(id, probe);
        match self.lists.get_mut(order_of(free.bytes)) {
            Some(list) => list.remove(&mut self.ranges, id, probe),
            None => drop(self.huge.remove(&(free.bytes, free.arrival))),
        }
        self.by_start.remove(&free.start);
        self.ranges.remove(id);
        free.start..free.start + free.bytes
    }
}
