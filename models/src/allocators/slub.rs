//! Linux 6.1's SLUB: each core has a slab to allocate from and a few partial ones, over a shared
//! list. Free objects are linked through their middle.

use crate::Cause;
use crate::model::{PAGE, Placed};
use crate::parts::arena::Arena;
use crate::parts::kmalloc::{CACHE_SIZES, Caches, cache_for};
use crate::parts::linux_pages::{CACHES_BASE, LinuxPages, struct_page};
use crate::parts::list::{List, Nodes};
use crate::parts::slots::Slots;
use crate::probe::Probe;

const LARGEST_SLAB: u64 = 8 * PAGE;

struct Slab {
    pages: std::ops::Range<u64>,
    cache: usize,
    objects: usize,
    /// What was freed while it was not the freeing core's slab.
    freed: Vec<u64>,
    /// A core has it, to allocate from or on its partial list.
    is_frozen: bool,
}

#[derive(Default)]
struct Core {
    slab: Option<u32>,
    slots: Slots,
    partial: Vec<u32>,
}

struct Cache {
    slab_bytes: u64,
    most_partial_per_core: usize,
    least_partial: u32,
    partial: List,
    cores: Vec<Core>,
}

impl Cache {
    fn new(index: usize, cores: usize) -> Self {
        let size = CACHE_SIZES[index];
        // The kernel also weighs the bytes left over, which for these sizes never decide.
        let wanted_objects = 4 * (u64::from(cores.ilog2()) + 2);
        let slab_bytes = (size * wanted_objects).next_power_of_two().clamp(PAGE, LARGEST_SLAB);
        let cached_objects: u64 = match size {
            ..256 => 120,
            256..1024 => 52,
            1024..PAGE => 24,
            _ => 6,
        };
        Self {
            slab_bytes,
            most_partial_per_core: (2 * cached_objects).div_ceil(slab_bytes / size) as usize,
            least_partial: (size.ilog2() / 2).clamp(5, 10),
            partial: List::at(CACHES_BASE + 256 * index as u64),
            cores: (0..cores)
                .map(|_| Core { slots: Slots::new(0, 0, size), ..Core::default() })
                .collect(),
        }
    }

    /// The calling core, whose variables are touched.
    #[inline(always)]
    fn core(&self, probe: &mut impl Probe) -> usize {
        let core = probe.core(self.cores.len());
        probe.read(self.partial.address + 64, 32);
        probe.write(self.partial.address + PAGE * (core as u64 + 1), 24);
        core
    }
}

pub(crate) struct Slub {
    caches: Vec<Cache>,
    slabs: Arena<Slab>,
}

impl Slub {
    pub fn new(cores: usize) -> Self {
        Self {
            caches: (0..CACHE_SIZES.len()).map(|index| Cache::new(index, cores)).collect(),
            slabs: Arena::default(),
        }
    }

    /// Gives a core whose own list is empty some free objects.
    #[inline(never)]
    fn refill(
        &mut self,
        pages: &mut LinuxPages,
        index: usize,
        core: usize,
        probe: &mut impl Probe,
    ) -> Result<(), Cause> {
        let cache = &mut self.caches[index];
        let own = &mut cache.cores[core];
        while let Some(id) = own.slab.take().or_else(|| own.partial.pop()) {
            probe.write(self.slabs.address(id), 40);
            if !self.slabs[id].freed.is_empty() {
                own.slots.adopt(&mut self.slabs[id].freed);
                own.slab = Some(id);
                return Ok(());
            }
            self.slabs[id].is_frozen = false;
        }
        while own.partial.len() <= cache.most_partial_per_core / 2
            && let Some(id) = cache.partial.first(probe)
        {
            cache.partial.remove(&mut self.slabs, id, probe);
            self.slabs[id].is_frozen = true;
            if *own.slab.get_or_insert(id) == id {
                own.slots.adopt(&mut self.slabs[id].freed);
            } else {
                own.partial.push(id);
            }
        }
        if own.slab.is_none() {
            let size = own.slots.bytes;
            let taken = pages.take(cache.slab_bytes, probe).or_else(|_| pages.take(size, probe))?;
            let objects = (taken.end - taken.start) / size;
            own.slots.extend(taken.start, objects);
            own.slots.report_linking(probe);
            let slab = Slab {
                pages: taken,
                cache: index,
                objects: objects as usize,
                freed: Vec::new(),
                is_frozen: true,
            };
            own.slab = Some(self.slabs.add(struct_page(slab.pages.start) + 8, slab));
        }
        Ok(())
    }

    /// Moves a core's partial slabs to the shared list, or frees those that are empty.
    fn unfreeze(
        &mut self,
        pages: &mut LinuxPages,
        index: usize,
        core: usize,
        probe: &mut impl Probe,
    ) {
        let (cache, mut discarded) = (&mut self.caches[index], Vec::new());
        while let Some(id) = cache.cores[core].partial.pop() {
            let slab = &mut self.slabs[id];
            slab.is_frozen = false;
            if slab.freed.len() == slab.objects && cache.partial.len() >= cache.least_partial {
                discarded.push(id);
            } else {
                cache.partial.push_back(&mut self.slabs, id, probe);
            }
        }
        discarded.into_iter().rev().for_each(|id| pages.give(self.slabs.remove(id).pages, probe));
    }
}

fn link_of(object: u64, size: u64) -> u64 {
    object + size / 16 * 8
}

impl Caches for Slub {
    const LARGEST: u64 = 2 * PAGE;

    #[inline(always)]
    fn allocate(
        &mut self,
        pages: &mut LinuxPages,
        size: u64,
        probe: &mut impl Probe,
    ) -> Result<Placed, Cause> {
        let index = cache_for(size);
        let core = self.caches[index].core(probe);
        if self.caches[index].cores[core].slots.is_empty() {
            self.refill(pages, index, core, probe)?;
        }
        let own = &mut self.caches[index].cores[core];
        let (object, id) = own.slots.pop().zip(own.slab).expect("it was refilled");
        probe.read(link_of(object, own.slots.bytes), 8);
        Ok(Placed::whole(object, own.slots.bytes, id))
    }

    #[inline(always)]
    fn free(&mut self, pages: &mut LinuxPages, placed: Placed, probe: &mut impl Probe) {
        let (id, object) = (placed.handle, placed.block.start);
        probe.read(struct_page(object), 32);
        probe.write(link_of(object, placed.block.bytes), 8);
        let (address, slab) = (self.slabs.address(id), &mut self.slabs[id]);
        let (index, cache) = (slab.cache, &mut self.caches[slab.cache]);
        let core = cache.core(probe);
        if cache.cores[core].slab == Some(id) {
            return cache.cores[core].slots.push(object);
        }
        probe.write(address + 24, 16);
        slab.freed.push(object);
        if slab.is_frozen {
            return;
        }
        if slab.freed.len() == 1 {
            slab.is_frozen = true;
            if cache.cores[core].partial.len() >= cache.most_partial_per_core {
                self.unfreeze(pages, index, core, probe);
            }
            self.caches[index].cores[core].partial.push(id);
        } else if slab.freed.len() == slab.objects && cache.partial.len() >= cache.least_partial {
            cache.partial.remove(&mut self.slabs, id, probe);
            pages.give(self.slabs.remove(id).pages, probe);
        }
    }

    fn start_up(&self, probe: &mut impl Probe) {
        probe.write(CACHES_BASE, PAGE * (self.caches[0].cores.len() as u64 + 1));
    }
}
