//! lwIP's pools: fixed numbers of blocks in a few sizes. A request goes to the smallest pool that
//! fits and has a block. Where lwIP would then fail, it goes to a general allocator.

use super::General;
use crate::model::{HEAP_BASE, Model, PAGE, Placed, STATIC_BASE};
use crate::probe::Probe;
use crate::settings::Settings;
use crate::{Cause, Footprint, HEAP_BYTES};

/// Before each object: which pool it is from.
const POOL_NUMBER_BYTES: u64 = 4;
/// The tag of the general allocator's blocks. A pool's is its index plus one.
const GENERAL: u32 = 0;

struct Pool {
    start: u64,
    stride: u64,
    /// These go first, and then the unused ones from the last down.
    freed: Vec<u64>,
    unused: u64,
}

pub(crate) struct Pools {
    pools: Vec<Pool>,
    header_bytes: u64,
    /// They lie at the end of the heap.
    pool_bytes: u64,
    general: General,
}

fn head_address(index: usize) -> u64 {
    STATIC_BASE + 8 * index as u64
}

impl Pools {
    pub fn new(settings: &Settings) -> Option<Self> {
        let (sizes, &Settings { heap, count, align, .. }) = (settings.sizes(), settings);
        let header_bytes = POOL_NUMBER_BYTES.next_multiple_of(align);
        let strides = || sizes.iter().map(|size| (size + header_bytes).next_multiple_of(align));
        let pool_bytes = strides().sum::<u64>() * count;
        let general_bytes = heap.checked_sub(pool_bytes)? / PAGE * PAGE;
        let general = General::new(
            settings,
            Some(general_bytes).filter(|bytes| HEAP_BYTES.contains(bytes))?,
        )?;
        let pools = strides().scan(HEAP_BASE + general_bytes, |next, stride| {
            let start = std::mem::replace(next, *next + stride * count);
            Some(Pool { start, stride, freed: Vec::new(), unused: count })
        });
        Some(Self { pools: pools.collect(), header_bytes, pool_bytes, general })
    }
}

impl Model for Pools {
    const ALIGNMENT: u64 = 1;

    fn allocate(&mut self, size: u64, probe: &mut impl Probe) -> Result<Placed, Cause> {
        let fitting = (self.pools.iter_mut().enumerate())
            .filter(|(_, pool)| size + self.header_bytes <= pool.stride);
        for (index, pool) in fitting {
            probe.write(head_address(index), 8);
            let block = pool.freed.pop().or_else(|| {
                pool.unused = pool.unused.checked_sub(1)?;
                Some(pool.start + pool.unused * pool.stride)
            });
            if let Some(block) = block {
                probe.write(block, 8);
                let placed = Placed::new(block + self.header_bytes, block, pool.stride, 0);
                return Ok(Placed { tag: index as u32 + 1, ..placed });
            }
        }
        self.general.allocate(size, probe)
    }

    fn allocate_aligned(
        &mut self,
        size: u64,
        align: u64,
        probe: &mut impl Probe,
    ) -> Result<Placed, Cause> {
        self.general.allocate_aligned(size, align, probe)
    }

    fn free(&mut self, placed: Placed, probe: &mut impl Probe) {
        if placed.tag == GENERAL {
            return self.general.free(placed, probe);
        }
        probe.write(placed.block.start, 8);
        probe.write(head_address(placed.tag as usize - 1), 8);
        self.pools[placed.tag as usize - 1].freed.push(placed.block.start);
    }

    fn resize(&mut self, placed: Placed, size: u64, probe: &mut impl Probe) -> Option<Placed> {
        self.general.resize(Some(placed).filter(|placed| placed.tag == GENERAL)?, size, probe)
    }

    fn footprint(&self) -> Footprint {
        self.general.footprint().map(|bytes| bytes + self.pool_bytes)
    }

    fn holds_page(&self, address: u64) -> bool {
        let start = self.pools[0].start;
        (start..start + self.pool_bytes).contains(&address) || self.general.holds_page(address)
    }

    fn start_up(&self, probe: &mut impl Probe) {
        self.general.start_up(probe);
        for pool in &self.pools {
            (0..pool.unused).for_each(|index| probe.write(pool.start + index * pool.stride, 8));
        }
    }
}
