//! mimalloc's 4 MiB segments. Each belongs to a thread and has 64 small pages, 8 medium ones or one
//! large one; an object over 2 MiB gets a segment of its own size.

use std::ops::Range;

use super::regions::{Regions, SEGMENT};
use crate::Cause;
use crate::parts::arena::Arena;
use crate::parts::list::List;
use crate::probe::Probe;

const LARGEST_SMALL: u64 = 16 << 10;
pub(super) const LARGEST_MEDIUM: u64 = 128 << 10;
pub(super) const LARGEST_LARGE: u64 = 2 << 20;
pub(super) const PAGE_DESCRIPTOR_BYTES: u64 = 64;
/// What comes before the pages' descriptors.
const HEADER_BYTES: u64 = 120;

/// A thread's small and medium segments that have a free page.
pub(super) struct Queues {
    with_room: [List; 2],
    latest_region: usize,
}

impl Queues {
    pub fn at(address: u64) -> Self {
        Self { with_room: [List::at(address), List::at(address + 16)], latest_region: 0 }
    }
}

struct Segment {
    start: u64,
    bytes: u64,
    pages: u32,
    /// A bit for each page.
    in_use: u64,
}

impl Segment {
    fn is_full(&self) -> bool {
        self.in_use.count_ones() == self.pages
    }
}

pub(super) struct PagePlace {
    segment: u32,
    index: u32,
    pub descriptor: u64,
    pub blocks: Range<u64>,
}

pub(super) struct Segments {
    segments: Arena<Segment>,
    pub regions: Regions,
}

fn queue_for(pages: u32) -> Option<usize> {
    [64, 8].iter().position(|&count| count == pages)
}

/// The header, the descriptors and some padding.
fn info_bytes(pages: u32) -> u64 {
    (HEADER_BYTES + PAGE_DESCRIPTOR_BYTES * u64::from(pages) + 16).next_multiple_of(256)
}

impl Segments {
    pub fn new(regions: Regions) -> Self {
        Self { segments: Arena::default(), regions }
    }

    pub fn take_page(
        &mut self,
        queues: &mut Queues,
        block_bytes: u64,
        probe: &mut impl Probe,
    ) -> Result<PagePlace, Cause> {
        let (pages, bytes) = match block_bytes {
            ..=LARGEST_SMALL => (64, SEGMENT),
            _ if block_bytes <= LARGEST_MEDIUM => (8, SEGMENT),
            _ if block_bytes <= LARGEST_LARGE => (1, SEGMENT),
            _ => (1, (block_bytes + info_bytes(1)).next_multiple_of(256 << 10)),
        };
        let mut queue = queue_for(pages).map(|queue| &mut queues.with_room[queue]);
        let id = match queue.as_ref().and_then(|queue| queue.first(probe)) {
            Some(id) => id,
            None => {
                let start = self.regions.take(bytes, &mut queues.latest_region, probe)?;
                probe.write(start, info_bytes(pages));
                let id = self.segments.add(start + 16, Segment { start, bytes, pages, in_use: 0 });
                queue.iter_mut().for_each(|queue| queue.push_back(&mut self.segments, id, probe));
                id
            }
        };
        let segment = &mut self.segments[id];
        let (start, index) = (segment.start, segment.in_use.trailing_ones());
        segment.in_use |= 1 << index;
        if let Some(queue) = queue.filter(|_| segment.is_full()) {
            queue.remove(&mut self.segments, id, probe);
        }
        let descriptor = start + HEADER_BYTES + PAGE_DESCRIPTOR_BYTES * u64::from(index);
        probe.write(start, descriptor + PAGE_DESCRIPTOR_BYTES - start);
        let page_bytes = bytes / u64::from(pages);
        let first = match (index, pages) {
            (0, 1) => start + info_bytes(pages),
            (0, _) => (start + info_bytes(pages)).next_multiple_of(block_bytes),
            _ => start + page_bytes * u64::from(index),
        };
        Ok(PagePlace {
            segment: id,
            index,
            descriptor,
            blocks: first..start + page_bytes * u64::from(index + 1),
        })
    }

    pub fn give_page(&mut self, queues: &mut Queues, place: PagePlace, probe: &mut impl Probe) {
        let segment = &mut self.segments[place.segment];
        probe.write(segment.start, HEADER_BYTES);
        let queue = queue_for(segment.pages).map(|queue| &mut queues.with_room[queue]);
        let was_full = segment.is_full();
        segment.in_use &= !(1 << place.index);
        if segment.in_use == 0 {
            queue
                .into_iter()
                .for_each(|queue| queue.remove(&mut self.segments, place.segment, probe));
            let Segment { start, bytes, .. } = self.segments.remove(place.segment);
            self.regions.give(start, bytes, probe);
        } else if let Some(queue) = queue.filter(|_| was_full) {
            queue.push_back(&mut self.segments, place.segment, probe);
        }
    }
}
