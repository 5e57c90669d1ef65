//! First fit over 1 KiB chunks. Both L4 allocators place blocks so, and differ in how they search.

use std::ops::Range;

use super::extents::{Extent, Extents};
use super::list::NONE;
use crate::model::{HEAP_BASE, HEAP_FULL, Mapper, PAGE, Placed};
use crate::{Cause, Footprint};

pub(crate) const CHUNK: u64 = 1024;

pub(crate) struct Chunks {
    pub free: Extents,
    pub taken: Footprint,
    top: u64,
}

impl Chunks {
    pub fn new(memory: Range<u64>) -> Self {
        Self {
            free: Extents::of(memory.start, memory.end - memory.start),
            taken: Footprint::default(),
            top: memory.start,
        }
    }

    #[inline]
    pub fn take(&mut self, size: u64, align: u64) -> Result<Placed, Cause> {
        let bytes = size.next_multiple_of(CHUNK);
        let run = self.free.first_fit(bytes, align).ok_or(HEAP_FULL)?;
        let block = Extent::new((run.start + align - 1) & !(align - 1), bytes);
        self.free.cut(run, block);
        self.taken.grow(bytes);
        self.top = self.top.max(block.end());
        Ok(Placed::whole(block.start, bytes, NONE))
    }

    #[inline]
    pub fn give(&mut self, chunks: Range<u64>) {
        self.free.merge(Extent::new(chunks.start, chunks.end - chunks.start));
        self.taken.bytes -= chunks.end - chunks.start;
    }

    /// Those below the highest block so far.
    pub fn holds_page(&self, address: u64) -> bool {
        (HEAP_BASE..self.top).contains(&address)
    }
}

impl Mapper for Chunks {
    fn map(&mut self, _: u32, bytes: u64) -> Result<Range<u64>, Cause> {
        self.take(bytes, PAGE).map(|placed| placed.block.start..placed.block.end())
    }

    fn unmap(&mut self, _: u32, pages: Range<u64>) {
        self.give(pages);
    }
}
