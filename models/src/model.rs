//! What a model implements, and the adapter that makes an [`Allocator`] of it.

use crate::{Allocator, Block, Call, CallKind, Cause, Footprint, Observer, Stop};

/// Every model's heap starts here: aligned for any buddy block, and clear of address 0.
pub(crate) const HEAP_BASE: u64 = 1 << 44;
pub(crate) const MAX_HEAP_BYTES: u64 = HEAP_BASE;
pub(crate) const HEAP_FULL: Cause = Cause::OutOfMemory("no free block in its heap is large enough");

/// Takes a model's metadata accesses. Generic, so that placement alone pays nothing for them.
pub(crate) trait Probe {
    fn read(&mut self, address: u64, bytes: u64);
    fn write(&mut self, address: u64, bytes: u64);
    fn served(&mut self, call: &Call, old: Option<Block>, new: Option<Block>);
}

pub(crate) struct Unobserved;

impl Probe for Unobserved {
    fn read(&mut self, _: u64, _: u64) {}
    fn write(&mut self, _: u64, _: u64) {}
    fn served(&mut self, _: &Call, _: Option<Block>, _: Option<Block>) {}
}

impl Probe for &mut dyn Observer {
    fn read(&mut self, address: u64, bytes: u64) {
        self.metadata_read(address, bytes);
    }

    fn write(&mut self, address: u64, bytes: u64) {
        self.metadata_written(address, bytes);
    }

    fn served(&mut self, call: &Call, old: Option<Block>, new: Option<Block>) {
        Observer::served(*self, call, old, new);
    }
}

/// A block, and the model's own name for it. The handle spares the model a search that real code
/// does by pointer arithmetic.
#[derive(Clone, Copy, Default)]
pub(crate) struct Placed {
    pub block: Block,
    pub handle: u32,
}

impl Placed {
    pub fn new(address: u64, start: u64, bytes: u64, handle: u32) -> Self {
        Self { block: Block::new(address, start, bytes), handle }
    }

    /// The same block with the program's pointer moved up by `skip`, then aligned.
    pub fn offset(mut self, skip: u64, align: u64) -> Self {
        self.block.address = (self.block.address + skip).next_multiple_of(align);
        self
    }
}

/// An allocation algorithm. Sizes are at least 1; sizes and alignments are at most 2^56.
pub(crate) trait Model: Send {
    /// What `allocate` guarantees.
    const ALIGNMENT: u64;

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

    /// Lets a model that is slow by design give up before the next call.
    fn check_budget(&self) -> Result<(), Cause> {
        Ok(())
    }

    /// The end of the highest block handed out so far.
    fn high_water(&self) -> u64;

    /// By default the heap up to its high-water mark, since no one else can use the holes.
    fn footprint(&self) -> Footprint {
        let bytes = self.high_water() - HEAP_BASE;
        Footprint { bytes, peak_bytes: bytes }
    }
}

pub(crate) struct Modelled<M> {
    model: M,
    /// By object; a block of no bytes marks an id that is not in use.
    objects: Vec<Placed>,
}

impl<M: Model + 'static> Modelled<M> {
    pub fn boxed(model: M) -> Box<dyn Allocator> {
        Box::new(Self { model, objects: Vec::new() })
    }

    fn serve_all(&mut self, calls: &[Call], probe: &mut impl Probe) -> Result<(), Stop> {
        for (index, call) in calls.iter().enumerate() {
            self.serve_one(call, probe).map_err(|cause| Stop { index, cause })?;
        }
        Ok(())
    }

    #[inline(always)]
    fn serve_one(&mut self, call: &Call, probe: &mut impl Probe) -> Result<(), Cause> {
        let (model, object) = (&mut self.model, call.object as usize);
        model.check_budget()?;
        if object >= self.objects.len() {
            self.objects.resize(object + 1, Placed::default());
        }
        let slot = &mut self.objects[object];
        let (old, size, align) = (*slot, call.size.max(1), 1 << call.align_log2);
        match call.kind {
            CallKind::Malloc | CallKind::Calloc => {
                *slot = if align > M::ALIGNMENT {
                    model.allocate_aligned(size, align, probe)?
                } else {
                    model.allocate(size, probe)?
                };
                probe.served(call, None, Some(slot.block));
            }
            CallKind::Realloc => {
                *slot = reallocate(model, old, size, probe)?;
                probe.served(call, Some(old.block), Some(slot.block));
            }
            CallKind::Free => {
                model.free(old, probe);
                slot.block.bytes = 0;
                probe.served(call, Some(old.block), None);
            }
        }
        Ok(())
    }
}

#[inline(never)]
fn reallocate(
    model: &mut impl Model,
    old: Placed,
    size: u64,
    probe: &mut impl Probe,
) -> Result<Placed, Cause> {
    if let Some(resized) = model.resize(old, size, probe) {
        return Ok(resized);
    }
    let moved = model.allocate(size, probe)?;
    model.free(old, probe);
    Ok(moved)
}

impl<M: Model + 'static> Allocator for Modelled<M> {
    fn serve(&mut self, calls: &[Call], observer: Option<&mut dyn Observer>) -> Result<(), Stop> {
        match observer {
            Some(mut observer) => self.serve_all(calls, &mut observer),
            None => self.serve_all(calls, &mut Unobserved),
        }
    }

    fn footprint(&self) -> Footprint {
        self.model.footprint()
    }

    fn live_blocks(&self) -> Vec<Block> {
        self.objects.iter().map(|placed| placed.block).filter(|block| block.bytes > 0).collect()
    }

    fn holds_page(&mut self, address: u64) -> bool {
        (HEAP_BASE..self.model.high_water()).contains(&address)
    }
}
