//! UCat: OSv with power-of-two slab classes inside 2 MiB pages, which come from DRAM and NVM in a
//! set ratio. Larger objects take page ranges.

use std::ops::Range;

use crate::model::{HEAP_BASE, HEAP_FULL, HUGE_PAGE, Mapper, Model, Placed};
use crate::parts::list::NONE;
use crate::parts::page_ranges::PageRanges;
use crate::parts::slab_classes::{SlabClasses, SlotIndex};
use crate::probe::{Probe, Unobserved};
use crate::{Backing, Cause, Footprint};

/// The paper's classes start at one byte, which would break malloc's alignment.
const SMALLEST_CLASS: u64 = 8;
const LARGEST_CLASS: u64 = 1 << 20;

/// The header's table of offsets, used as a stack of those that are free.
struct OffsetTable {
    address: u64,
    freed: Vec<u32>,
    unused: u32,
}

impl OffsetTable {
    fn top(&self) -> u64 {
        self.address + 4 * u64::from(self.unused - self.freed.len() as u32)
    }
}

impl SlotIndex for OffsetTable {
    const SLAB_BYTES: u64 = HUGE_PAGE;
    const BITS_PER_SLOT: u64 = 32;
    const KEEPS_LAST: bool = true;

    fn new(address: u64, slots: u32, probe: &mut impl Probe) -> Self {
        probe.write(address, 4 * u64::from(slots));
        Self { address, freed: Vec::new(), unused: 0 }
    }

    fn take(&mut self, probe: &mut impl Probe) -> u32 {
        probe.read(self.top(), 4);
        self.freed.pop().unwrap_or_else(|| {
            self.unused += 1;
            self.unused - 1
        })
    }

    fn give(&mut self, slot: u32, probe: &mut impl Probe) {
        self.freed.push(slot);
        probe.write(self.top(), 4);
    }
}

struct Tier {
    /// 0 for DRAM, 1 for NVM.
    number: usize,
    share: u64,
    ranges: PageRanges,
}

struct Tiers {
    tiers: Vec<Tier>,
    taken: Footprint,
}

impl Tiers {
    /// Asks the tier that is furthest below its share, and then the other.
    fn take<T>(&mut self, mut take: impl FnMut(&mut PageRanges) -> Option<T>) -> Result<T, Cause> {
        self.tiers.sort_by_key(|tier| (tier.ranges.taken.bytes / tier.share, tier.number));
        let found = self.tiers.iter_mut().find_map(|tier| take(&mut tier.ranges));
        self.taken.grow(
            self.tiers.iter().map(|tier| tier.ranges.taken.bytes).sum::<u64>() - self.taken.bytes,
        );
        found.ok_or(HEAP_FULL)
    }

    fn give(&mut self, pages: Range<u64>, probe: &mut impl Probe) {
        self.taken.bytes -= pages.end - pages.start;
        let tier = self.tiers.iter_mut().find(|tier| tier.ranges.memory.contains(&pages.start));
        tier.expect("it came from one").ranges.give(pages, probe);
    }
}

pub(crate) struct UCat {
    classes: SlabClasses<OffsetTable>,
    memory: Tiers,
}

impl UCat {
    /// The heap is divided in the same `ratio`, which is not 0 to 0.
    pub fn new(heap_bytes: u64, ratio: [u64; 2]) -> Option<Self> {
        let pages = heap_bytes / HUGE_PAGE;
        let bounds = [0, pages * ratio[0] / (ratio[0] + ratio[1]), pages]
            .map(|page| HEAP_BASE + page * HUGE_PAGE);
        let tiers = (0..2).filter(|&number| ratio[number] > 0).map(|number| {
            let memory =
                Some(bounds[number]..bounds[number + 1]).filter(|memory| !memory.is_empty())?;
            Some(Tier { number, share: ratio[number], ranges: PageRanges::new(memory) })
        });
        Some(Self {
            classes: SlabClasses::new(u64::from(LARGEST_CLASS.ilog2()) + 1),
            memory: Tiers { tiers: tiers.collect::<Option<_>>()?, taken: Footprint::default() },
        })
    }

    #[inline(always)]
    fn try_to_place(
        &mut self,
        size: u64,
        align: u64,
        probe: &mut impl Probe,
    ) -> Result<Placed, Cause> {
        let class = size.max(align).next_power_of_two();
        if class > LARGEST_CLASS {
            return self.memory.take(|ranges| ranges.take_large(size, align.max(16), true, probe));
        }
        self.classes.allocate(class.ilog2() as usize, class, probe, |probe| {
            self.memory.take(|ranges| ranges.take_aligned(HUGE_PAGE, 0, HUGE_PAGE, probe))
        })
    }
}

impl Model for UCat {
    const ALIGNMENT: u64 = 8;

    fn allocate(&mut self, size: u64, probe: &mut impl Probe) -> Result<Placed, Cause> {
        self.allocate_aligned(size, SMALLEST_CLASS, probe)
    }

    #[inline(always)]
    fn allocate_aligned(
        &mut self,
        size: u64,
        align: u64,
        probe: &mut impl Probe,
    ) -> Result<Placed, Cause> {
        self.try_to_place(size, align, probe).or_else(|_| {
            for page in self.classes.reclaim(probe) {
                self.memory.give(page..page + HUGE_PAGE, probe);
            }
            self.try_to_place(size, align, probe)
        })
    }

    fn free(&mut self, placed: Placed, probe: &mut impl Probe) {
        if placed.handle == NONE {
            self.memory.give(placed.block.start..placed.block.end(), probe);
        } else if let Some(page) = self.classes.free(placed, probe) {
            self.memory.give(page..page + HUGE_PAGE, probe);
        }
    }

    fn footprint(&self) -> Footprint {
        self.memory.taken
    }

    fn holds_page(&self, address: u64) -> bool {
        self.memory.tiers.iter().any(|tier| tier.ranges.is_taken(address))
    }

    fn start_up(&self, probe: &mut impl Probe) {
        self.memory.tiers.iter().for_each(|tier| tier.ranges.start_up(probe));
        self.classes.start_up(probe);
    }

    fn mapper(&mut self) -> Option<&mut dyn Mapper> {
        Some(&mut self.memory)
    }

    fn backing(&self) -> Backing {
        let tiers = self.memory.tiers.iter().map(|tier| (tier.ranges.memory.clone(), tier.number));
        Backing {
            huge_pages: tiers.clone().map(|(memory, _)| memory).collect(),
            tiers: tiers.collect(),
        }
    }
}

impl Mapper for Tiers {
    fn map(&mut self, thread: u32, bytes: u64) -> Result<Range<u64>, Cause> {
        let start = self.take(|ranges| ranges.take(bytes, true, &mut Unobserved(thread)))?;
        Ok(start..start + bytes)
    }

    fn unmap(&mut self, thread: u32, pages: Range<u64>) {
        self.give(pages, &mut Unobserved(thread));
    }
}
