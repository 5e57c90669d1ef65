//! tinyalloc: first fit over linked lists of a fixed number of block descriptors.

use crate::Cause;
use crate::model::{HEAP_BASE, HEAP_FULL, Model, Placed, Probe};

/// Three list heads and the top of the heap.
const CONTROL_BYTES: u64 = 32;
const DESCRIPTOR_BYTES: u64 = 24;
const SPLIT_THRESHOLD: u64 = 16;

/// Its walks are linear, so a large heap would take hours to replay.
const FREE_STEPS: u64 = 200_000_000;
const STEPS_PER_ALLOCATION: u64 = 200;
const OVER_BUDGET: Cause =
    Cause::OverBudget("its list walks passed 200 million steps plus 200 per allocation");

type Link = Option<u32>;

#[derive(Clone, Copy, Default)]
struct Descriptor {
    address: u64,
    size: u64,
    next: Link,
}

pub(crate) struct TinyAlloc {
    /// Those that have ever been used; the rest of the `capacity` follow the fresh list.
    descriptors: Vec<Descriptor>,
    capacity: u32,
    fresh: Link,
    /// In address order.
    free: Link,
    /// Newest first.
    used: Link,
    top: u64,
    high_water: u64,
    limit: u64,
    steps: u64,
    allowed_steps: u64,
}

impl TinyAlloc {
    pub fn new(heap_bytes: u64, capacity: u32) -> Self {
        let top = descriptor_address(capacity);
        Self {
            descriptors: Vec::new(),
            capacity,
            fresh: None,
            free: None,
            used: None,
            top,
            high_water: top,
            limit: HEAP_BASE + heap_bytes,
            steps: 0,
            allowed_steps: FREE_STEPS,
        }
    }

    fn visit(&mut self, id: u32, probe: &mut impl Probe) -> Descriptor {
        self.steps += 1;
        probe.read(descriptor_address(id), DESCRIPTOR_BYTES);
        self.descriptors[id as usize]
    }

    fn store(&mut self, id: u32, descriptor: Descriptor, probe: &mut impl Probe) {
        probe.write(descriptor_address(id), DESCRIPTOR_BYTES);
        self.descriptors[id as usize] = descriptor;
    }

    fn take_fresh(&mut self) -> Link {
        if let Some(id) = self.fresh {
            self.fresh = self.descriptors[id as usize].next;
            return Some(id);
        }
        let id = Some(self.descriptors.len() as u32).filter(|&id| id < self.capacity)?;
        self.descriptors.push(Descriptor::default());
        Some(id)
    }

    /// Walks a list to the first descriptor that is `wanted`; returns the one before it, and it.
    fn search(
        &mut self,
        head: Link,
        probe: &mut impl Probe,
        wanted: impl Fn(u32, Descriptor) -> bool,
    ) -> (Link, Link) {
        let (mut previous, mut current) = (None, head);
        while let Some(id) = current {
            let descriptor = self.visit(id, probe);
            if wanted(id, descriptor) {
                break;
            }
            (previous, current) = (current, descriptor.next);
        }
        (previous, current)
    }

    fn free_link_after(&mut self, previous: Link) -> &mut Link {
        previous.map_or(&mut self.free, |id| &mut self.descriptors[id as usize].next)
    }

    fn release(&mut self, id: u32, address: u64, size: u64, probe: &mut impl Probe) {
        let (previous, next) = self.search(self.free, probe, |_, other| address <= other.address);
        self.store(id, Descriptor { address, size, next }, probe);
        *self.free_link_after(previous) = Some(id);
        self.compact(probe);
    }

    /// Merges neighbours, walking the whole free list as the original does.
    fn compact(&mut self, probe: &mut impl Probe) {
        let mut current = self.free;
        while let Some(id) = current {
            let mut block = self.visit(id, probe);
            while let Some(next_id) = block.next {
                let next = self.descriptors[next_id as usize];
                if block.address + block.size != next.address {
                    break;
                }
                (block.size, block.next) = (block.size + next.size, next.next);
                let fresh = self.fresh.replace(next_id);
                self.store(next_id, Descriptor { next: fresh, ..Descriptor::default() }, probe);
                self.store(id, block, probe);
            }
            current = block.next;
        }
    }

    fn hand_out(&mut self, id: u32, address: u64, size: u64, probe: &mut impl Probe) -> Placed {
        let next = self.used.replace(id);
        self.store(id, Descriptor { address, size, next }, probe);
        Placed::new(address, address, size, id)
    }

    fn move_top(&mut self, top: u64) {
        self.top = top;
        self.high_water = self.high_water.max(top);
    }

    fn allocate_at_top(&mut self, size: u64, probe: &mut impl Probe) -> Result<Placed, Cause> {
        let address = self.top;
        if address + size > self.limit {
            return Err(HEAP_FULL);
        }
        let id = self.take_fresh().ok_or(Cause::OutOfMemory(
            "no block descriptor is left; raise N in tinyalloc:blocks=N",
        ))?;
        self.move_top(address + size);
        Ok(self.hand_out(id, address, size, probe))
    }
}

fn descriptor_address(id: u32) -> u64 {
    HEAP_BASE + CONTROL_BYTES + DESCRIPTOR_BYTES * u64::from(id)
}

impl Model for TinyAlloc {
    const ALIGNMENT: u64 = 8;

    fn allocate(&mut self, size: u64, probe: &mut impl Probe) -> Result<Placed, Cause> {
        self.allowed_steps += STEPS_PER_ALLOCATION;
        probe.write(HEAP_BASE, CONTROL_BYTES);
        let (mut size, top, limit) = (size.next_multiple_of(Self::ALIGNMENT), self.top, self.limit);
        let can_stretch = move |block: Descriptor| {
            block.address + block.size >= top && block.address + size <= limit
        };
        let (previous, found) =
            self.search(self.free, probe, |_, block| can_stretch(block) || block.size >= size);
        let Some(id) = found else { return self.allocate_at_top(size, probe) };

        let block = self.descriptors[id as usize];
        *self.free_link_after(previous) = block.next;
        if can_stretch(block) {
            self.move_top(block.address + size);
        } else if block.size - size >= SPLIT_THRESHOLD
            && let Some(rest) = self.take_fresh()
        {
            self.release(rest, block.address + size, block.size - size, probe);
        } else {
            size = block.size;
        }
        Ok(self.hand_out(id, block.address, size, probe))
    }

    fn free(&mut self, placed: Placed, probe: &mut impl Probe) {
        probe.write(HEAP_BASE, CONTROL_BYTES);
        let (previous, _) = self.search(self.used, probe, |id, _| id == placed.handle);
        let block = self.descriptors[placed.handle as usize];
        *previous.map_or(&mut self.used, |id| &mut self.descriptors[id as usize].next) = block.next;
        self.release(placed.handle, block.address, block.size, probe);
    }

    fn check_budget(&self) -> Result<(), Cause> {
        if self.steps > self.allowed_steps { Err(OVER_BUDGET) } else { Ok(()) }
    }

    fn high_water(&self) -> u64 {
        self.high_water
    }
}
