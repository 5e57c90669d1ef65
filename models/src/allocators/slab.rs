//! Linux 6.1's SLAB: for each size, an array of free objects per core and one that is shared, over
//! lists of partial and empty slabs. The timer that drains idle arrays is left out.

use crate::Cause;
use crate::model::{PAGE, Placed};
use crate::parts::arena::Arena;
use crate::parts::kmalloc::{CACHE_SIZES, Caches, cache_for};
use crate::parts::linux_pages::{CACHES_BASE, LinuxPages, struct_page};
use crate::parts::list::List;
use crate::parts::slots::Slots;
use crate::probe::Probe;

const SMALLEST: u64 = 32;
const FIRST_BATCH: usize = 16;
const SHARED_BATCHES: usize = 8;

/// With its slab.
type Object = (u64, u32);

struct Slab {
    start: u64,
    slots: Slots,
    active: usize,
}

struct Cache {
    stride: u64,
    objects_per_slab: usize,
    /// Of a core's array.
    limit: usize,
    /// By core, once it has allocated.
    is_warm: Vec<bool>,
    arrays: Vec<Vec<Object>>,
    shared: Vec<Object>,
    partial: List,
    empty: List,
    slabs: Arena<Slab>,
    /// In its slabs.
    free_objects: usize,
}

impl Cache {
    fn new(index: usize, cores: usize) -> Self {
        // Objects are aligned to cache lines. A slab has a byte of free list for each, which is
        // kept in a free object if one is large enough.
        let stride = CACHE_SIZES[index].next_multiple_of(CACHE_SIZES[index].min(64));
        let objects = (PAGE / stride).max(1);
        let address = CACHES_BASE + 256 * index as u64;
        Self {
            stride,
            objects_per_slab: if objects <= stride { objects } else { PAGE / (stride + 1) }
                as usize,
            limit: match stride {
                ..=256 => 120,
                257..=1024 => 54,
                1025..=PAGE => 24,
                _ => 8,
            },
            is_warm: vec![false; cores],
            arrays: vec![Vec::new(); cores],
            shared: Vec::new(),
            partial: List::at(address),
            empty: List::at(address + 16),
            slabs: Arena::default(),
            free_objects: 0,
        }
    }

    /// The shared array follows those of the cores.
    fn array_address(&self, core: usize) -> u64 {
        CACHES_BASE + PAGE * ((self.partial.address - CACHES_BASE) / 256 + 16 * (core as u64 + 1))
    }

    /// The calling core's array, whose count and top are touched.
    #[inline(always)]
    fn array(&self, probe: &mut impl Probe) -> usize {
        let core = probe.core(self.arrays.len());
        probe.read(self.partial.address + 64, 32);
        probe.write(self.array_address(core), 16);
        probe.write(self.array_address(core) + 16 + 8 * self.arrays[core].len() as u64, 8);
        core
    }

    #[inline(never)]
    fn refill(
        &mut self,
        pages: &mut LinuxPages,
        core: usize,
        probe: &mut impl Probe,
    ) -> Result<(), Cause> {
        let batch =
            if self.is_warm[core] { self.limit / 2 } else { FIRST_BATCH.min(self.limit / 2) };
        probe.write(self.array_address(core), 16 + 8 * batch as u64);
        if !self.shared.is_empty() {
            let rest = self.shared.len().saturating_sub(batch);
            probe.read(self.array_address(self.arrays.len()) + 8 * rest as u64, 8 * batch as u64);
            self.arrays[core].extend(self.shared.drain(rest..));
        } else if self.free_objects == 0 {
            let start = pages.take(self.stride, probe)?.start;
            let slots = Slots::new(start, self.objects_per_slab as u64, self.stride);
            let id = self.slabs.add(struct_page(start) + 8, Slab { start, slots, active: 0 });
            self.free_objects += self.objects_per_slab;
            self.empty.push_back(&mut self.slabs, id, probe);
            self.refill_from_slabs(core, batch, probe);
        } else {
            self.refill_from_slabs(core, batch, probe);
        }
        Ok(())
    }

    fn refill_from_slabs(&mut self, core: usize, batch: usize, probe: &mut impl Probe) {
        while self.arrays[core].len() < batch
            && let Some(id) = self.partial.first(probe).or_else(|| self.empty.first(probe))
        {
            self.unlist(id, probe);
            let (slab, array) = (&mut self.slabs[id], &mut self.arrays[core]);
            let before = array.len();
            array.extend(std::iter::from_fn(|| Some((slab.slots.pop()?, id))).take(batch - before));
            probe.read(
                slab.start + PAGE - self.objects_per_slab as u64,
                self.objects_per_slab as u64,
            );
            slab.active += array.len() - before;
            self.free_objects -= array.len() - before;
            if !slab.slots.is_empty() {
                self.partial.push_front(&mut self.slabs, id, probe);
            }
        }
    }

    fn unlist(&mut self, id: u32, probe: &mut impl Probe) {
        match self.slabs[id].active {
            0 => self.empty.remove(&mut self.slabs, id, probe),
            active if active < self.objects_per_slab => {
                self.partial.remove(&mut self.slabs, id, probe)
            }
            _ => probe.write(struct_page(self.slabs[id].start) + 8, 16),
        }
    }

    /// Makes room in a full array by moving out its oldest objects.
    #[inline(never)]
    fn flush(&mut self, pages: &mut LinuxPages, core: usize, probe: &mut impl Probe) {
        let (batch, cores) = (self.limit / 2, self.arrays.len());
        probe.write(self.array_address(core), 16 + 8 * self.limit as u64);
        let room = if cores > 1 && self.stride <= PAGE {
            SHARED_BATCHES * batch - self.shared.len()
        } else {
            0
        };
        if room > 0 {
            probe.write(
                self.array_address(cores) + 8 * self.shared.len() as u64,
                8 * batch.min(room) as u64,
            );
            return self.shared.extend(self.arrays[core].drain(..batch.min(room)));
        }
        for index in 0..batch {
            let (object, id) = self.arrays[core][index];
            self.unlist(id, probe);
            let slab = &mut self.slabs[id];
            slab.slots.push(object);
            slab.active -= 1;
            probe.write(slab.start + PAGE - (self.objects_per_slab - slab.active) as u64, 1);
            match slab.active {
                0 => self.empty.push_front(&mut self.slabs, id, probe),
                _ => self.partial.push_back(&mut self.slabs, id, probe),
            }
        }
        self.arrays[core].drain(..batch);
        self.free_objects += batch;
        let mut surplus = Vec::new();
        while self.free_objects > (1 + cores) * batch + self.objects_per_slab
            && let Some(id) = self.empty.last(probe)
        {
            self.empty.remove(&mut self.slabs, id, probe);
            self.free_objects -= self.objects_per_slab;
            surplus.push(self.slabs.remove(id).start);
        }
        surplus
            .into_iter()
            .rev()
            .for_each(|start| pages.give(start..start + self.stride.max(PAGE), probe));
    }
}

pub(crate) struct SlabCaches(Vec<Cache>);

impl SlabCaches {
    pub fn new(cores: usize) -> Self {
        Self((0..CACHE_SIZES.len()).map(|index| Cache::new(index, cores)).collect())
    }
}

impl Caches for SlabCaches {
    const LARGEST: u64 = 2 * PAGE;

    #[inline(always)]
    fn allocate(
        &mut self,
        pages: &mut LinuxPages,
        size: u64,
        probe: &mut impl Probe,
    ) -> Result<Placed, Cause> {
        let index = cache_for(size.max(SMALLEST));
        let cache = &mut self.0[index];
        let core = cache.array(probe);
        if cache.arrays[core].is_empty() {
            cache.refill(pages, core, probe)?;
        }
        cache.is_warm[core] = true;
        let (object, id) = cache.arrays[core].pop().expect("it was refilled");
        Ok(Placed::whole(object, CACHE_SIZES[index], id))
    }

    #[inline(always)]
    fn free(&mut self, pages: &mut LinuxPages, placed: Placed, probe: &mut impl Probe) {
        probe.read(struct_page(placed.block.start), 32);
        let cache = &mut self.0[cache_for(placed.block.bytes)];
        let core = cache.array(probe);
        if cache.arrays[core].len() == cache.limit {
            cache.flush(pages, core, probe);
        }
        cache.arrays[core].push((placed.block.start, placed.handle));
    }

    fn start_up(&self, probe: &mut impl Probe) {
        probe.write(CACHES_BASE, PAGE);
        for cache in &self.0[cache_for(SMALLEST)..] {
            (0..cache.arrays.len()).for_each(|core| probe.write(cache.array_address(core), 16));
        }
    }
}
