//! A set-associative cache of lines or pages, for the levels that mostly see misses.

use wide::u8x16;

use super::doubts::{Doubts, Sightings};
use crate::machine::Geometry;

/// The ways that one vector comparison searches.
pub(super) const LANES: usize = 16;

/// A byte of a number's hash, which stands for it in such a search.
#[inline(always)]
pub(super) fn signature(number: u64) -> u8 {
    (number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8
}

/// Finds a number's set.
#[derive(Clone, Copy)]
pub(super) struct Sets {
    count: u64,
    pub ways: usize,
}

impl Sets {
    pub fn new(Geometry { entries, ways }: Geometry) -> Self {
        Self { count: (entries / ways) as u64, ways }
    }

    #[inline]
    pub fn of(self, number: u64) -> usize {
        let is_power_of_two = self.count & (self.count - 1) == 0;
        (if is_power_of_two { number & (self.count - 1) } else { number % self.count }) as usize
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Found {
    Hit,
    /// With the line that had to go, if it was dirty.
    Miss(Option<u64>),
}

/// Up to [`LANES`] ways of a set.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Group {
    signatures: u8x16,
    /// The most recently used way has the set's highest rank. An empty way has 0, and in a full set
    /// so has the oldest.
    ranks: u8x16,
}

/// Both tables start as untouched zero pages.
pub(super) struct Cache {
    /// Set after set. An entry is one more than its number, and below that a bit for dirty.
    entries: Vec<u64>,
    groups: Vec<Group>,
    sets: Sets,
    /// From a sampled trace's first gap on.
    sightings: Option<Sightings>,
}

/// One of them.
struct Set<'a> {
    /// The index of its first entry.
    start: usize,
    entries: &'a mut [u64],
    groups: &'a mut [Group],
}

fn clean_entry(number: u64) -> u64 {
    (number + 1) << 1
}

impl Set<'_> {
    #[inline(always)]
    fn find(&self, number: u64) -> Option<usize> {
        let wanted = u8x16::splat(signature(number));
        for (index, group) in self.groups.iter().enumerate() {
            let mut candidates = group.signatures.simd_eq(wanted).to_bitmask();
            while candidates != 0 {
                let way = index * LANES + candidates.trailing_zeros() as usize;
                if self.entries.get(way).is_some_and(|entry| entry & !1 == clean_entry(number)) {
                    return Some(way);
                }
                candidates &= candidates - 1;
            }
        }
        None
    }

    #[inline(always)]
    fn oldest(&self) -> usize {
        let first_zero = |(index, group): (usize, &Group)| {
            let zeros = group.ranks.simd_eq(u8x16::ZERO).to_bitmask();
            (zeros != 0).then(|| index * LANES + zeros.trailing_zeros() as usize)
        };
        self.groups.iter().enumerate().find_map(first_zero).expect("some way has rank 0")
    }

    #[inline(always)]
    fn rank(&mut self, way: usize) -> &mut u8 {
        &mut self.groups[way / LANES].ranks.as_mut_array()[way % LANES]
    }

    /// Those that were used since this way was each move down by one.
    #[inline(always)]
    fn promote(&mut self, way: usize, old_rank: u8) {
        for Group { ranks, .. } in &mut *self.groups {
            *ranks -= ranks.saturating_sub(u8x16::splat(old_rank)).min(u8x16::ONE);
        }
        *self.rank(way) = (self.entries.len() - 1) as u8;
    }
}

impl Cache {
    pub fn new(geometry: Geometry) -> Self {
        let sets = Sets::new(geometry);
        let groups = bytemuck::zeroed_vec(sets.count as usize * sets.ways.div_ceil(LANES));
        Self { entries: vec![0; geometry.entries], groups, sets, sightings: None }
    }

    /// See [`Sightings::weigh`].
    pub fn weigh(&mut self, weight: f64) {
        self.sightings.get_or_insert_with(|| Sightings::new(self.entries.len())).weigh(weight);
    }

    pub fn doubts(&self) -> Doubts {
        self.sightings.as_ref().map(|sightings| sightings.doubts).unwrap_or_default()
    }

    /// What its tables take once they are full.
    pub fn bytes(Geometry { entries, ways }: Geometry, is_sampled: bool) -> usize {
        entries * (size_of::<u64>() + usize::from(is_sampled) * Sightings::BYTES_PER_ENTRY)
            + entries / ways * ways.div_ceil(LANES) * size_of::<Group>()
    }

    /// Makes it the most recently used of its set.
    #[inline(always)]
    pub fn bring_in(&mut self, number: u64) -> Found {
        let mut set = self.set(number);
        let (way, found) = if let Some(way) = set.find(number) {
            let rank = *set.rank(way);
            set.promote(way, rank);
            (way, Found::Hit)
        } else {
            let way = set.oldest();
            set.promote(way, 0);
            set.groups[way / LANES].signatures.as_mut_array()[way % LANES] = signature(number);
            let old = std::mem::replace(&mut set.entries[way], clean_entry(number));
            (way, Found::Miss((old & 1 != 0).then(|| (old >> 1) - 1)))
        };
        let index = set.start + way;
        self.sightings.iter_mut().for_each(|it| it.note(index, found == Found::Hit));
        found
    }

    /// Returns whether it was dirty, if it is there.
    #[inline]
    pub fn set_dirty(&mut self, number: u64, is_dirty: bool) -> Option<bool> {
        let set = self.set(number);
        let entry = &mut set.entries[set.find(number)?];
        Some(std::mem::replace(entry, clean_entry(number) | u64::from(is_dirty)) & 1 != 0)
    }

    /// Returns whether it was there.
    pub fn remove(&mut self, number: u64) -> bool {
        let mut set = self.set(number);
        let Some(way) = set.find(number) else { return false };
        set.entries[way] = 0;
        let rank = std::mem::take(set.rank(way));
        for other in 0..set.entries.len() {
            *set.rank(other) += u8::from(set.entries[other] != 0 && *set.rank(other) < rank);
        }
        true
    }

    #[inline(always)]
    fn set(&mut self, number: u64) -> Set<'_> {
        let (index, ways) = (self.sets.of(number), self.sets.ways);
        let groups = ways.div_ceil(LANES);
        Set {
            start: index * ways,
            entries: &mut self.entries[index * ways..][..ways],
            groups: &mut self.groups[index * groups..][..groups],
        }
    }
}
