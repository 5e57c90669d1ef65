//! tinyalloc: first fit over linked lists of a fixed number of block descriptors.

use crate::model::{HEAP_BASE, HEAP_FULL, Model, Placed};
use crate::parts::extents::{Extent, Extents};
use crate::probe::Probe;
use crate::{Cause, Footprint};

/// Three list heads, the top of the heap and a pointer to the descriptors.
const CONTROL_BYTES: u64 = 40;
const DESCRIPTOR_BYTES: u64 = 24;
const SPLIT_THRESHOLD: u64 = 16;
const NO_DESCRIPTOR: Cause =
    Cause::OutOfMemory("no block descriptor is left; raise N in its blocks=N");

/// An extent's tag is its descriptor.
pub(crate) struct TinyAlloc {
    free: Extents,
    /// Newest first: an extent's start is its block's `age`.
    used: Extents,
    /// By descriptor, for those that have ever been used. Counts down.
    ages: Vec<u64>,
    next_age: u64,
    /// These go before the descriptors that were never used.
    fresh: Vec<u32>,
    capacity: u32,
    top: u64,
    high_water: u64,
    limit: u64,
}

fn descriptor_address(id: u32) -> u64 {
    HEAP_BASE + CONTROL_BYTES + DESCRIPTOR_BYTES * u64::from(id)
}

/// Reports a walk up to the extent at `start`, or to the end of the list.
fn walk_to(list: &Extents, start: u64, probe: &mut impl Probe) {
    let descriptors = || list.iter().map(|extent| descriptor_address(extent.tag));
    probe.walk(|| (list.count().min(list.below(start).0 + 1), descriptors()));
}

impl TinyAlloc {
    pub fn new(heap_bytes: u64, capacity: u32) -> Option<Self> {
        let (top, limit) = (descriptor_address(capacity), HEAP_BASE + heap_bytes);
        (top <= limit).then(|| Self {
            free: Extents::default(),
            used: Extents::default(),
            ages: Vec::new(),
            next_age: u64::MAX,
            fresh: Vec::new(),
            capacity,
            top,
            high_water: top,
            limit,
        })
    }

    fn take_fresh(&mut self) -> Option<u32> {
        self.fresh.pop().or_else(|| {
            let id = Some(self.ages.len() as u32).filter(|&id| id < self.capacity)?;
            self.ages.push(0);
            Some(id)
        })
    }

    fn release(&mut self, block: Extent, probe: &mut impl Probe) {
        walk_to(&self.free, block.start, probe);
        probe.write(descriptor_address(block.tag), DESCRIPTOR_BYTES);
        for merged in self.free.merge(block).into_iter().flatten() {
            probe.write(descriptor_address(merged), DESCRIPTOR_BYTES);
            self.fresh.push(merged);
        }
        // It looks for blocks to merge all along the list.
        walk_to(&self.free, u64::MAX, probe);
    }

    fn hand_out(&mut self, block: Extent, probe: &mut impl Probe) -> Placed {
        self.next_age -= 1;
        self.ages[block.tag as usize] = self.next_age;
        self.used.insert(Extent { start: self.next_age, bytes: 1, ..block });
        self.high_water = self.high_water.max(block.end());
        probe.write(descriptor_address(block.tag), DESCRIPTOR_BYTES);
        Placed::whole(block.start, block.bytes, block.tag)
    }
}

impl Model for TinyAlloc {
    const ALIGNMENT: u64 = 8;

    fn allocate(&mut self, size: u64, probe: &mut impl Probe) -> Result<Placed, Cause> {
        probe.write(HEAP_BASE, CONTROL_BYTES);
        let bytes = size.next_multiple_of(Self::ALIGNMENT);
        let can_stretch =
            |block: &Extent| block.end() == self.top && block.start + bytes <= self.limit;
        let found = self
            .free
            .first_fit(bytes, 1)
            .or_else(|| self.free.around(u64::MAX)[0].filter(can_stretch));
        walk_to(&self.free, found.map_or(u64::MAX, |block| block.start), probe);
        let Some(mut block) = found else {
            if self.top + bytes > self.limit {
                return Err(HEAP_FULL);
            }
            let block =
                Extent { start: self.top, bytes, tag: self.take_fresh().ok_or(NO_DESCRIPTOR)? };
            self.top = block.end();
            return Ok(self.hand_out(block, probe));
        };
        self.free.remove(block.start);
        if block.end() == self.top {
            (block.bytes, self.top) = (bytes, block.start + bytes);
        } else if block.bytes - bytes >= SPLIT_THRESHOLD
            && let Some(tag) = self.take_fresh()
        {
            self.release(
                Extent { start: block.start + bytes, bytes: block.bytes - bytes, tag },
                probe,
            );
            block.bytes = bytes;
        }
        Ok(self.hand_out(block, probe))
    }

    fn free(&mut self, placed: Placed, probe: &mut impl Probe) {
        probe.write(HEAP_BASE, CONTROL_BYTES);
        let age = self.ages[placed.handle as usize];
        walk_to(&self.used, age, probe);
        self.used.remove(age);
        self.release(
            Extent { start: placed.block.start, bytes: placed.block.bytes, tag: placed.handle },
            probe,
        );
    }

    fn footprint(&self) -> Footprint {
        Footprint::of(self.high_water - HEAP_BASE)
    }

    fn start_up(&self, probe: &mut impl Probe) {
        probe.write(HEAP_BASE, descriptor_address(self.capacity) - HEAP_BASE);
    }
}
