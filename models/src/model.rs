//! What a model implements.

use std::ops::Range;

use crate::probe::Probe;
use crate::{Backing, Block, Cause, Footprint};

/// Every model's heap starts here: aligned for any buddy block, and clear of address 0.
pub const HEAP_BASE: u64 = 1 << 44;
pub(crate) const MAX_HEAP_BYTES: u64 = HEAP_BASE;
/// Up to 1 GiB of what real code keeps outside its heap.
pub(crate) const STATIC_BASE: u64 = HEAP_BASE - (1 << 30);
pub(crate) const PAGE: u64 = 4096;
pub(crate) const HUGE_PAGE: u64 = 2 << 20;
pub(crate) const HEAP_FULL: Cause = Cause::OutOfMemory("no free block in its heap is large enough");

/// A block, and the model's own name for it. The handle spares the model a search that real code
/// does by pointer arithmetic.
#[derive(Clone, Copy, Default)]
pub(crate) struct Placed {
    pub block: Block,
    pub handle: u32,
    /// For a wrapper around the model.
    pub tag: u32,
}

impl Placed {
    pub fn new(address: u64, start: u64, bytes: u64, handle: u32) -> Self {
        Self { block: Block::new(address, start, bytes), handle, tag: 0 }
    }

    /// A block with no header.
    pub fn whole(start: u64, bytes: u64, handle: u32) -> Self {
        Self::new(start, start, bytes, handle)
    }

    pub fn usable_bytes(&self) -> u64 {
        self.block.end() - self.block.address
    }

    /// The same block with the program's pointer moved up by `skip`, then aligned.
    pub fn offset(mut self, skip: u64, align: u64) -> Self {
        self.block.address = (self.block.address + skip).next_multiple_of(align);
        self
    }
}

/// An allocation algorithm. Sizes are at least 1; sizes and alignments are at most 2^56.
pub(crate) trait Model: Send {
    /// The most that a request can ask for and still go to `allocate`.
    const ALIGNMENT: u64;
    /// Whether it takes the lowest block that fits, and so needs just the heap that it reaches.
    const FILLS_FROM_BELOW: bool = false;

    fn allocate(&mut self, size: u64, probe: &mut impl Probe) -> Result<Placed, Cause>;

    /// For `align` over [`Self::ALIGNMENT`].
    fn allocate_aligned(
        &mut self,
        size: u64,
        align: u64,
        probe: &mut impl Probe,
    ) -> Result<Placed, Cause> {
        Ok(self.allocate(size + align - Self::ALIGNMENT, probe)?.offset(0, align))
    }

    fn free(&mut self, placed: Placed, probe: &mut impl Probe);

    /// Resizes without moving, if the algorithm can.
    fn resize(&mut self, _placed: Placed, _size: u64, _probe: &mut impl Probe) -> Option<Placed> {
        None
    }

    fn footprint(&self) -> Footprint;

    /// By default the footprint is the heap up to its highest block: no one else can use the holes.
    fn holds_page(&self, address: u64) -> bool {
        (HEAP_BASE..HEAP_BASE + self.footprint().bytes).contains(&address)
    }

    /// Reports what the real code touches to reach the state of a new model.
    fn start_up(&self, probe: &mut impl Probe);

    /// For a model that manages all of a system's pages.
    fn mapper(&mut self) -> Option<&mut dyn Mapper> {
        None
    }

    fn backing(&self) -> Backing {
        Backing::default()
    }

    /// Takes the path that `align` calls for; 1 asks for no alignment.
    #[inline(always)]
    fn place(&mut self, size: u64, align: u64, probe: &mut impl Probe) -> Result<Placed, Cause> {
        if align > Self::ALIGNMENT {
            self.allocate_aligned(size, align, probe)
        } else {
            self.allocate(size, probe)
        }
    }
}

/// Serves the program's own mappings.
pub(crate) trait Mapper {
    /// May set aside more than was asked for.
    fn map(&mut self, thread: u32, bytes: u64) -> Result<Range<u64>, Cause>;

    /// Takes back any whole pages of a mapping.
    fn unmap(&mut self, thread: u32, pages: Range<u64>);
}
