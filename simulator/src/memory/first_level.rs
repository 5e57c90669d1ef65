//! The L1 cache or the first TLB, where nearly every access hits. Entries stay in their slots and
//! carry the time of their last use, so a hit moves nothing, whatever the number of ways.

use wide::u8x16;

use super::cache::{Found, Sets};
use crate::machine::Geometry;

const LANES: usize = 16;
/// Slot 0 stays empty, for hints that lead nowhere.
const FIRST_SLOT: usize = 1;

#[derive(Clone, Copy, bytemuck::Zeroable)]
pub(super) struct Slot {
    /// The number's complement, so that an empty slot is all zeros.
    key: u64,
    /// When it was last read, and last written; it is dirty if that is not 0.
    pub used: [u64; 2],
    /// For a line, the TLB's slot for its page when it was last hinted.
    pub partner: u16,
}

impl Slot {
    #[inline(always)]
    pub fn holds(&self, number: u64) -> bool {
        self.key == !number
    }
}

/// Any `u16` indexes it, so the hot loop checks no bounds. What is unused takes no memory.
pub(super) type Slots = [Slot; 1 << u16::BITS];

pub(super) struct FirstLevel {
    pub slots: Box<Slots>,
    /// A byte of each slot's hash, so that one vector comparison searches 16 ways.
    signatures: Vec<u8>,
    /// The first slot and the sets of the usual array, and of that for huge pages.
    arrays: [(usize, Sets); 2],
}

/// What [`FirstLevel::bring_in`] did.
pub(super) struct Brought {
    pub slot: u16,
    pub found: Found,
    /// Dirty or not.
    pub evicted: Option<u64>,
}

fn signature(number: u64) -> u8 {
    (number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8
}

impl FirstLevel {
    pub fn new(usual: Geometry, huge: Option<Geometry>) -> Self {
        let (first, end) = ((FIRST_SLOT, Sets::new(usual)), FIRST_SLOT + usual.entries);
        Self {
            slots: bytemuck::zeroed_box(),
            signatures: vec![0; end + huge.map_or(0, |huge| huge.entries) + LANES],
            arrays: [first, huge.map_or(first, |huge| (end, Sets::new(huge)))],
        }
    }

    #[inline(always)]
    pub fn bring_in(&mut self, number: u64, is_huge: bool, is_write: bool, now: u64) -> Brought {
        let (first, ways) = self.set(number, is_huge);
        let (index, found, evicted) = match self.search(number, first, ways) {
            Some(index) => (index, Found::Hit, None),
            None => {
                let index = first + oldest(&self.slots[first..first + ways]);
                let old = std::mem::replace(
                    &mut self.slots[index],
                    Slot { key: !number, used: [0; 2], partner: 0 },
                );
                self.signatures[index] = signature(number);
                (
                    index,
                    Found::Miss((old.used[1] != 0).then_some(!old.key)),
                    (old.key != 0).then_some(!old.key),
                )
            }
        };
        self.slots[index].used[usize::from(is_write)] = now;
        Brought { slot: index as u16, found, evicted }
    }

    pub fn is_dirty(&self, line: u64) -> bool {
        self.find(line).is_some_and(|index| self.slots[index].used[1] != 0)
    }

    /// Returns whether it was dirty.
    pub fn clean(&mut self, line: u64) -> bool {
        let Some(index) = self.find(line) else { return false };
        let [read, written] = self.slots[index].used;
        self.slots[index].used = [read.max(written), 0];
        written != 0
    }

    /// Returns whether it was there.
    pub fn remove(&mut self, line: u64) -> bool {
        self.find(line).map(|index| self.slots[index] = bytemuck::Zeroable::zeroed()).is_some()
    }

    fn find(&self, line: u64) -> Option<usize> {
        let (first, ways) = self.set(line, false);
        self.search(line, first, ways)
    }

    #[inline(always)]
    fn set(&self, number: u64, is_huge: bool) -> (usize, usize) {
        let (first, sets) = self.arrays[usize::from(is_huge)];
        (first + sets.of(number) * sets.ways, sets.ways)
    }

    /// Lanes past the set's end do no harm, since no other set holds this number.
    #[inline(always)]
    fn search(&self, number: u64, first: usize, ways: usize) -> Option<usize> {
        let (wanted, mut start) = (u8x16::splat(signature(number)), first);
        while start < first + ways {
            let lanes = *self.signatures[start..].first_chunk().expect("it is padded");
            let mut candidates = u8x16::from_array(lanes).simd_eq(wanted).to_bitmask();
            while candidates != 0 {
                let index = start + candidates.trailing_zeros() as usize;
                if self.slots[index].holds(number) {
                    return Some(index);
                }
                candidates &= candidates - 1;
            }
            start += LANES;
        }
        None
    }
}

/// With the way in the time's low bits, this is a minimum without branches.
#[inline(always)]
fn oldest(set: &[Slot]) -> usize {
    let ages = set.iter().zip(0..).map(|(slot, way)| slot.used[0].max(slot.used[1]) << 8 | way);
    (ages.fold(u64::MAX, u64::min) & 0xff) as usize
}
