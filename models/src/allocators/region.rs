//! Unikraft's region allocator: a bump pointer that never frees.

use crate::model::{HEAP_BASE, HEAP_FULL, Model, Placed};
use crate::probe::Probe;
use crate::{Cause, Footprint};

/// Unikraft's table of functions, and then the bump pointer and the limit.
const CONTROL_BYTES: u64 = 128;
const POINTER_BYTES: u64 = 16;

pub(crate) struct Region {
    top: u64,
    limit: u64,
}

impl Region {
    pub fn new(heap_bytes: u64) -> Self {
        Self { top: HEAP_BASE + CONTROL_BYTES, limit: HEAP_BASE + heap_bytes }
    }
}

impl Model for Region {
    const ALIGNMENT: u64 = 8;

    fn allocate(&mut self, size: u64, probe: &mut impl Probe) -> Result<Placed, Cause> {
        self.allocate_aligned(size, Self::ALIGNMENT, probe)
    }

    fn allocate_aligned(
        &mut self,
        size: u64,
        align: u64,
        probe: &mut impl Probe,
    ) -> Result<Placed, Cause> {
        probe.write(HEAP_BASE + CONTROL_BYTES - POINTER_BYTES, POINTER_BYTES);
        let (start, address) = (self.top, self.top.next_multiple_of(align));
        if address + size > self.limit {
            return Err(HEAP_FULL);
        }
        self.top = address + size;
        Ok(Placed::new(address, start, self.top - start, 0))
    }

    fn free(&mut self, _: Placed, _: &mut impl Probe) {}

    fn footprint(&self) -> Footprint {
        Footprint::of(self.top - HEAP_BASE)
    }

    fn start_up(&self, probe: &mut impl Probe) {
        probe.write(HEAP_BASE, CONTROL_BYTES);
    }
}
