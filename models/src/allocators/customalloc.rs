//! Grunwald and Zorn's CustoMalloc: a free list for each of a program's commonest sizes, over a
//! general allocator. The lists give their blocks back only when that runs out.

use super::General;
use crate::model::{Model, Placed, STATIC_BASE};
use crate::probe::Probe;
use crate::profile::GRANULE;
use crate::{Cause, Footprint};

/// The tag of a block that is not of a class. A class's is its index plus one.
const UNCLASSED: u32 = 0;
const TABLE_ADDRESS: u64 = STATIC_BASE + 4096;

pub(crate) struct CustoMalloc {
    /// By size in granules.
    tags: Vec<u8>,
    lists: Vec<Vec<Placed>>,
    general: General,
}

impl CustoMalloc {
    /// There are at most 255 `sizes`.
    pub fn new(sizes: &[u64], general: General) -> Self {
        let granules = || sizes.iter().map(|size| size.div_ceil(GRANULE) as usize);
        let mut tags = vec![UNCLASSED as u8; granules().max().map_or(0, |most| most + 1)];
        (1..=u8::MAX).zip(granules()).for_each(|(tag, granules)| tags[granules] = tag);
        Self { tags, lists: vec![Vec::new(); sizes.len()], general }
    }

    fn list(&mut self, tag: u32, probe: &mut impl Probe) -> &mut Vec<Placed> {
        probe.write(STATIC_BASE + 8 * u64::from(tag), 8);
        &mut self.lists[tag as usize - 1]
    }
}

impl Model for CustoMalloc {
    const ALIGNMENT: u64 = 1;

    #[inline(always)]
    fn allocate(&mut self, size: u64, probe: &mut impl Probe) -> Result<Placed, Cause> {
        let granules = size.div_ceil(GRANULE);
        let listed =
            self.tags.get(granules as usize).inspect(|_| probe.read(TABLE_ADDRESS + granules, 1));
        let tag = listed.map_or(UNCLASSED, |&tag| tag.into());
        if tag == UNCLASSED {
            return self.allocate_aligned(size, 1, probe);
        }
        match self.list(tag, probe).pop() {
            Some(placed) => Ok(placed).inspect(|_| probe.read(placed.block.address, 8)),
            None => Ok(Placed { tag, ..self.allocate_aligned(granules * GRANULE, 1, probe)? }),
        }
    }

    fn allocate_aligned(
        &mut self,
        size: u64,
        align: u64,
        probe: &mut impl Probe,
    ) -> Result<Placed, Cause> {
        self.general.allocate_aligned(size, align, probe).or_else(|_| {
            for placed in self.lists.iter_mut().flat_map(|list| list.drain(..).rev()) {
                self.general.free(placed, probe);
            }
            self.general.allocate_aligned(size, align, probe)
        })
    }

    #[inline(always)]
    fn free(&mut self, placed: Placed, probe: &mut impl Probe) {
        if placed.tag == UNCLASSED {
            return self.general.free(placed, probe);
        }
        // The size is in the word before the object, and the link goes into its first.
        probe.read(placed.block.address - 8, 8);
        probe.write(placed.block.address, 8);
        self.list(placed.tag, probe).push(placed);
    }

    fn resize(&mut self, placed: Placed, size: u64, probe: &mut impl Probe) -> Option<Placed> {
        if placed.tag == UNCLASSED {
            return self.general.resize(placed, size, probe);
        }
        (size <= placed.usable_bytes()).then_some(placed)
    }

    fn footprint(&self) -> Footprint {
        self.general.footprint()
    }

    fn holds_page(&self, address: u64) -> bool {
        self.general.holds_page(address)
    }

    fn start_up(&self, probe: &mut impl Probe) {
        self.general.start_up(probe);
    }
}
