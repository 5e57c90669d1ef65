//! The L4 kernel's old allocator: every free 1 KiB chunk is on one list in address order.

use crate::model::{HEAP_BASE, Mapper, Model, Placed, STATIC_BASE};
use crate::parts::chunks::{CHUNK, Chunks};
use crate::probe::Probe;
use crate::{Cause, Footprint};

pub(crate) struct L4List(Chunks);

fn chunks_of(start: u64, bytes: u64) -> impl Iterator<Item = u64> {
    (start..start + bytes).step_by(CHUNK as usize)
}

impl L4List {
    pub fn new(heap_bytes: u64) -> Self {
        Self(Chunks::new(HEAP_BASE..HEAP_BASE + heap_bytes / CHUNK * CHUNK))
    }

    /// Reports a walk to the place of a block that is in use, and the links in its own chunks.
    fn walk_to(&self, placed: Placed, probe: &mut impl Probe) {
        let (free, block) = (&self.0.free, placed.block);
        probe.write(STATIC_BASE, 8);
        probe.walk(|| {
            let chunks = free.iter().flat_map(|run| chunks_of(run.start, run.bytes));
            (free.below(block.start).1 / CHUNK, chunks)
        });
        probe.walk(|| (block.bytes / CHUNK, chunks_of(block.start, block.bytes)));
    }
}

impl Model for L4List {
    const ALIGNMENT: u64 = CHUNK;
    const FILLS_FROM_BELOW: bool = true;

    fn allocate(&mut self, size: u64, probe: &mut impl Probe) -> Result<Placed, Cause> {
        self.allocate_aligned(size, CHUNK, probe)
    }

    fn allocate_aligned(
        &mut self,
        size: u64,
        align: u64,
        probe: &mut impl Probe,
    ) -> Result<Placed, Cause> {
        self.0.take(size, align).inspect(|&placed| self.walk_to(placed, probe))
    }

    fn free(&mut self, placed: Placed, probe: &mut impl Probe) {
        self.walk_to(placed, probe);
        self.0.give(placed.block.start..placed.block.end());
    }

    fn footprint(&self) -> Footprint {
        self.0.taken
    }

    fn holds_page(&self, address: u64) -> bool {
        self.0.holds_page(address)
    }

    fn start_up(&self, probe: &mut impl Probe) {
        let chunks = self.0.free.iter().flat_map(|run| chunks_of(run.start, run.bytes));
        chunks.for_each(|chunk| probe.write(chunk, 8));
    }

    fn mapper(&mut self) -> Option<&mut dyn Mapper> {
        Some(&mut self.0)
    }
}
