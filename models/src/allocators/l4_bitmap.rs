//! The L4 kernel's bitmap allocator: a bit for each 1 KiB chunk, searched from the first word that
//! has a free one. Smaller objects go to smallpools, which are pages with a bitmap of their own.

use crate::model::{HEAP_BASE, Mapper, Model, PAGE, Placed, STATIC_BASE};
use crate::parts::chunks::{CHUNK, Chunks};
use crate::parts::list::NONE;
use crate::parts::slab_classes::{SlabClasses, SlotIndex};
use crate::probe::Probe;
use crate::{Cause, Footprint};

/// The kernel has a pool for each type of object. For malloc there is one for each multiple of this.
const POOL_STEP: u64 = 16;
const HINT_ADDRESS: u64 = STATIC_BASE;

struct PoolBitmap {
    address: u64,
    /// A set bit is a free slot.
    words: [u64; 4],
}

impl SlotIndex for PoolBitmap {
    const SLAB_BYTES: u64 = PAGE;
    const BITS_PER_SLOT: u64 = 1;
    const KEEPS_LAST: bool = false;

    fn new(address: u64, slots: u32, probe: &mut impl Probe) -> Self {
        probe.write(address, slots.div_ceil(8).into());
        let word = |index: usize| !u64::MAX.unbounded_shl(slots.saturating_sub(64 * index as u32));
        Self { address, words: std::array::from_fn(word) }
    }

    fn take(&mut self, probe: &mut impl Probe) -> u32 {
        let index = self.words.iter().position(|&word| word != 0).expect("a slot is free");
        let slot = 64 * index as u32 + self.words[index].trailing_zeros();
        self.words[index] &= self.words[index] - 1;
        probe.write(self.address, u64::from(slot) / 8 + 1);
        slot
    }

    fn give(&mut self, slot: u32, probe: &mut impl Probe) {
        self.words[slot as usize / 64] |= 1 << (slot % 64);
        probe.write(self.address + u64::from(slot) / 8, 1);
    }
}

pub(crate) struct L4Bitmap {
    chunks: Chunks,
    smallpools: Option<SlabClasses<PoolBitmap>>,
    bitmap_bytes: u64,
}

/// The bitmap is at the start of the heap.
fn word_of(chunk: u64) -> u64 {
    HEAP_BASE + (chunk - HEAP_BASE) / CHUNK / 64 * 8
}

fn mark(start: u64, bytes: u64, probe: &mut impl Probe) {
    probe.write(HINT_ADDRESS, 8);
    probe.write(word_of(start), word_of(start + bytes - CHUNK) + 8 - word_of(start));
}

fn take(
    chunks: &mut Chunks,
    size: u64,
    align: u64,
    probe: &mut impl Probe,
) -> Result<Placed, Cause> {
    let placed = chunks.take(size, align)?;
    probe.walk(|| {
        let first_free = chunks.free.around(0)[1].map_or(u64::MAX, |run| run.start);
        let words = word_of(first_free.min(placed.block.start))..word_of(placed.block.start);
        ((words.end - words.start) / 8, words.step_by(8))
    });
    mark(placed.block.start, placed.block.bytes, probe);
    Ok(placed)
}

impl L4Bitmap {
    pub fn new(heap_bytes: u64, with_smallpools: bool) -> Self {
        let bitmap_bytes = (heap_bytes / CHUNK).div_ceil(8).next_multiple_of(CHUNK);
        Self {
            chunks: Chunks::new(HEAP_BASE + bitmap_bytes..HEAP_BASE + heap_bytes / CHUNK * CHUNK),
            smallpools: with_smallpools.then(|| SlabClasses::new(CHUNK / POOL_STEP)),
            bitmap_bytes,
        }
    }
}

impl Model for L4Bitmap {
    const FILLS_FROM_BELOW: bool = true;
    const ALIGNMENT: u64 = POOL_STEP;

    fn allocate(&mut self, size: u64, probe: &mut impl Probe) -> Result<Placed, Cause> {
        self.allocate_aligned(size, POOL_STEP, probe)
    }

    #[inline(always)]
    fn allocate_aligned(
        &mut self,
        size: u64,
        align: u64,
        probe: &mut impl Probe,
    ) -> Result<Placed, Cause> {
        let slot_bytes = size.next_multiple_of(align);
        let Some(pools) = self.smallpools.as_mut().filter(|_| slot_bytes < CHUNK) else {
            return take(&mut self.chunks, size, align.max(CHUNK), probe);
        };
        pools.allocate((slot_bytes / POOL_STEP) as usize, slot_bytes, probe, |probe| {
            Ok(take(&mut self.chunks, PAGE, PAGE, probe)?.block.start)
        })
    }

    fn free(&mut self, placed: Placed, probe: &mut impl Probe) {
        let released = match self.smallpools.as_mut().filter(|_| placed.handle != NONE) {
            Some(pools) => pools.free(placed, probe).map(|page| (page, PAGE)),
            None => Some((placed.block.start, placed.block.bytes)),
        };
        if let Some((start, bytes)) = released {
            mark(start, bytes, probe);
            self.chunks.give(start..start + bytes);
        }
    }

    fn footprint(&self) -> Footprint {
        self.chunks.taken.map(|bytes| bytes + (bytes / CHUNK).div_ceil(8))
    }

    fn holds_page(&self, address: u64) -> bool {
        self.chunks.holds_page(address)
    }

    fn start_up(&self, probe: &mut impl Probe) {
        probe.write(HEAP_BASE, self.bitmap_bytes);
        self.smallpools.iter().for_each(|pools| pools.start_up(probe));
    }

    fn mapper(&mut self) -> Option<&mut dyn Mapper> {
        Some(&mut self.chunks)
    }
}
