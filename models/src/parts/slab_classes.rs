//! Size classes, each with a list of the slabs that have room. A slab has its header at its start
//! and its slots against its end, so a slot is aligned as its size is.

use super::arena::Arena;
use super::list::{List, Nodes};
use crate::Cause;
use crate::model::{Placed, STATIC_BASE};
use crate::probe::Probe;

/// Links, the slot size and a count.
const HEADER_BYTES: u64 = 32;
/// Clear of the page source's own variables.
const HEADS_ADDRESS: u64 = STATIC_BASE + (1 << 20);

/// How a slab's header tells which slots are free.
pub(crate) trait SlotIndex {
    const SLAB_BYTES: u64;
    const BITS_PER_SLOT: u64;
    /// Whether a class keeps an empty slab if it has no other with room.
    const KEEPS_LAST: bool;

    /// `address` is the index's own.
    fn new(address: u64, slots: u32, probe: &mut impl Probe) -> Self;

    /// There is a free slot.
    fn take(&mut self, probe: &mut impl Probe) -> u32;

    fn give(&mut self, slot: u32, probe: &mut impl Probe);
}

struct Slab<I> {
    class: usize,
    first_slot: u64,
    slots: u32,
    used: u32,
    index: I,
}

pub(crate) struct SlabClasses<I> {
    with_room: Vec<List>,
    slabs: Arena<Slab<I>>,
}

impl<I: SlotIndex> SlabClasses<I> {
    pub fn new(classes: u64) -> Self {
        let with_room = (0..classes).map(|class| List::at(HEADS_ADDRESS + 16 * class)).collect();
        Self { with_room, slabs: Arena::default() }
    }

    #[inline]
    pub fn allocate<P: Probe>(
        &mut self,
        class: usize,
        slot_bytes: u64,
        probe: &mut P,
        new_slab: impl FnOnce(&mut P) -> Result<u64, Cause>,
    ) -> Result<Placed, Cause> {
        let id = match self.with_room[class].first(probe) {
            Some(id) => id,
            None => self.add_slab(new_slab(probe)?, class, slot_bytes, probe),
        };
        probe.write(self.slabs.address(id), HEADER_BYTES);
        let slab = &mut self.slabs[id];
        let address = slab.first_slot + u64::from(slab.index.take(probe)) * slot_bytes;
        slab.used += 1;
        if slab.used == slab.slots {
            self.with_room[class].remove(&mut self.slabs, id, probe);
        }
        Ok(Placed::whole(address, slot_bytes, id))
    }

    /// Returns the slab if it is now empty and not kept.
    #[inline]
    pub fn free(&mut self, placed: Placed, probe: &mut impl Probe) -> Option<u64> {
        let (id, start) = (placed.handle, self.slabs.address(placed.handle));
        probe.write(start, HEADER_BYTES);
        let slab = &mut self.slabs[id];
        slab.index
            .give((placed.block.start - slab.first_slot) as u32 / placed.block.bytes as u32, probe);
        slab.used -= 1;
        let (list, is_empty) = (&mut self.with_room[slab.class], slab.used == 0);
        if slab.used + 1 == slab.slots {
            list.push_front(&mut self.slabs, id, probe);
        }
        (is_empty && (list.len() > 1 || !I::KEEPS_LAST)).then(|| {
            list.remove(&mut self.slabs, id, probe);
            self.slabs.remove(id);
            start
        })
    }

    /// Gives up the empty slabs that were kept. Each is the last on its list.
    pub fn reclaim(&mut self, probe: &mut impl Probe) -> Vec<u64> {
        let take_empty = |list: &mut List| {
            let id = list.last(probe).filter(|&id| self.slabs[id].used == 0)?;
            let start = self.slabs.address(id);
            list.remove(&mut self.slabs, id, probe);
            self.slabs.remove(id);
            Some(start)
        };
        self.with_room.iter_mut().filter_map(take_empty).collect()
    }

    pub fn start_up(&self, probe: &mut impl Probe) {
        probe.write(HEADS_ADDRESS, 16 * self.with_room.len() as u64);
    }

    fn add_slab(
        &mut self,
        start: u64,
        class: usize,
        slot_bytes: u64,
        probe: &mut impl Probe,
    ) -> u32 {
        let slots = 8 * (I::SLAB_BYTES - HEADER_BYTES) / (8 * slot_bytes + I::BITS_PER_SLOT);
        let (first_slot, slots) = (start + I::SLAB_BYTES - slots * slot_bytes, slots as u32);
        let index = I::new(start + HEADER_BYTES, slots, probe);
        let id = self.slabs.add(start, Slab { class, first_slot, slots, used: 0, index });
        self.with_room[class].push_front(&mut self.slabs, id, probe);
        id
    }
}
