//! Unikraft's `ifmalloc` wrapper, which adds alignment and realloc to a bare malloc and free by
//! putting a size and a base pointer before each object. Its realloc always moves.

use crate::model::{Model, Placed};
use crate::probe::Probe;
use crate::{Cause, Footprint};

const HEADER_BYTES: u64 = 16;

pub(crate) struct IfMalloc<M>(pub M);

impl<M: Model> IfMalloc<M> {
    fn wrap(
        &mut self,
        inner_size: u64,
        align: u64,
        probe: &mut impl Probe,
    ) -> Result<Placed, Cause> {
        let placed = self.0.allocate(inner_size, probe)?.offset(HEADER_BYTES, align);
        probe.write(placed.block.address - HEADER_BYTES, HEADER_BYTES);
        Ok(placed)
    }
}

impl<M: Model> Model for IfMalloc<M> {
    /// A call for 16 or more is padded, even if the block would be aligned anyway.
    const ALIGNMENT: u64 = 1;

    fn allocate(&mut self, size: u64, probe: &mut impl Probe) -> Result<Placed, Cause> {
        self.wrap(size + HEADER_BYTES, 1, probe)
    }

    fn allocate_aligned(
        &mut self,
        size: u64,
        align: u64,
        probe: &mut impl Probe,
    ) -> Result<Placed, Cause> {
        // The real code also rounds the address up to 16, which can push an object out of an 8-aligned block.
        if align < HEADER_BYTES && align <= M::ALIGNMENT {
            return self.allocate(size, probe);
        }
        self.wrap(size + HEADER_BYTES + align, align, probe)
    }

    fn free(&mut self, placed: Placed, probe: &mut impl Probe) {
        probe.read(placed.block.address - HEADER_BYTES, HEADER_BYTES);
        self.0.free(placed, probe);
    }

    fn start_up(&self, probe: &mut impl Probe) {
        self.0.start_up(probe);
    }

    fn footprint(&self) -> Footprint {
        self.0.footprint()
    }
}
