//! OSv's pools for small objects: for each core and power of two, pages with a header.

use super::arena::Arena;
use super::list::{List, Nodes};
use super::paging::Frames;
use super::slots::Slots;
use crate::Cause;
use crate::model::{HEAP_FULL, PAGE, Placed, STATIC_BASE};
use crate::probe::{Probe, Unobserved};

const SMALLEST: u64 = 8;
const LARGEST: u64 = 1024;
const POOLS: usize = 8;
const HEADER_BYTES: u64 = 40;
/// A core is told to collect once another has freed more than this many of its objects.
const SIGNAL_THRESHOLD: u32 = 256;
const HEADS_ADDRESS: u64 = STATIC_BASE + (1 << 20);
const SINKS_ADDRESS: u64 = STATIC_BASE + (2 << 20);

struct Page {
    core: usize,
    list: usize,
    used: u32,
    slots: Slots,
}

/// What one core has freed of another's.
#[derive(Clone, Default)]
struct Sink {
    objects: Vec<Placed>,
    since_signal: u32,
}

pub(crate) struct OsvPools {
    cores: usize,
    /// By core and pool: the pages with room.
    with_room: Vec<List>,
    pages: Arena<Page>,
    /// By owner and freeing core.
    sinks: Vec<Sink>,
}

impl OsvPools {
    pub fn new(cores: usize) -> Self {
        Self {
            cores,
            with_room: (0..cores * POOLS)
                .map(|list| List::at(HEADS_ADDRESS + 16 * list as u64))
                .collect(),
            pages: Arena::default(),
            sinks: vec![Sink::default(); cores * cores],
        }
    }

    /// The size of the pool that serves a request, if one does.
    pub fn size_for(size: u64, align: u64) -> Option<u64> {
        Some(size.max(align).max(SMALLEST).next_power_of_two()).filter(|&bytes| bytes <= LARGEST)
    }

    #[inline]
    pub fn allocate(
        &mut self,
        bytes: u64,
        frames: &mut impl Frames,
        probe: &mut impl Probe,
    ) -> Result<Placed, Cause> {
        let core = probe.core(self.cores);
        let list = core * POOLS + (bytes / SMALLEST).ilog2() as usize;
        let id = match self.with_room[list].first(probe) {
            Some(id) => id,
            None => {
                let start = frames.take(PAGE, probe).ok_or(HEAP_FULL)?;
                let count = (PAGE - HEADER_BYTES) / bytes;
                let slots = Slots::new(start + PAGE - count * bytes, count, bytes);
                slots.report_linking(probe);
                let id = self.pages.add(start, Page { core, list, used: 0, slots });
                self.with_room[list].push_back(&mut self.pages, id, probe);
                id
            }
        };
        probe.write(self.pages.address(id), HEADER_BYTES);
        let page = &mut self.pages[id];
        let slot = page.slots.pop().expect("a listed page has room");
        probe.read(slot, 8);
        page.used += 1;
        if page.slots.is_empty() {
            self.with_room[list].remove(&mut self.pages, id, probe);
        }
        Ok(Placed::whole(slot, bytes, id))
    }

    #[inline]
    pub fn free(&mut self, placed: Placed, frames: &mut impl Frames, probe: &mut impl Probe) {
        let (owner, core) = (self.pages[placed.handle].core, probe.core(self.cores));
        probe.write(placed.block.start, 8);
        if owner == core {
            return self.free_at_home(placed, frames, probe);
        }
        probe.read(self.pages.address(placed.handle), HEADER_BYTES);
        probe.write(SINKS_ADDRESS + 128 * (owner * self.cores + core) as u64, 8);
        let sink = &mut self.sinks[owner * self.cores + core];
        sink.objects.push(placed);
        sink.since_signal += 1;
        if sink.since_signal > SIGNAL_THRESHOLD {
            sink.since_signal = 0;
            self.collect(owner, frames);
        }
    }

    pub fn start_up(&self, probe: &mut impl Probe) {
        probe.write(HEADS_ADDRESS, 16 * self.with_room.len() as u64);
        probe.write(SINKS_ADDRESS, 128 * self.sinks.len() as u64);
    }

    /// A worker on the owner does this, so it is no part of the call.
    fn collect(&mut self, owner: usize, frames: &mut impl Frames) {
        for sink in owner * self.cores..(owner + 1) * self.cores {
            while let Some(placed) = self.sinks[sink].objects.pop() {
                self.free_at_home(placed, frames, &mut Unobserved(owner as u32));
            }
        }
    }

    #[inline]
    fn free_at_home(&mut self, placed: Placed, frames: &mut impl Frames, probe: &mut impl Probe) {
        let (id, start) = (placed.handle, self.pages.address(placed.handle));
        probe.write(start, HEADER_BYTES);
        let page = &mut self.pages[id];
        let (list, was_full) = (&mut self.with_room[page.list], page.slots.is_empty());
        page.slots.push(placed.block.start);
        page.used -= 1;
        if was_full {
            list.push_front(&mut self.pages, id, probe);
        } else if page.used == 0 && list.last(probe).is_some_and(|last| self.pages[last].used == 0)
        {
            list.remove(&mut self.pages, id, probe);
            self.pages.remove(id);
            frames.give(start, PAGE, probe);
        }
    }
}
