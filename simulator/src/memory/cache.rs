//! A set-associative cache of lines or pages, for the levels that mostly see misses.

use super::doubts::{Doubts, Sightings};
use crate::machine::Geometry;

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

pub(super) struct Cache {
    /// Set after set, each from most to least recently used. An entry is one more than its number,
    /// and below that a bit for dirty; so the table starts as untouched zero pages.
    entries: Vec<u64>,
    sets: Sets,
    /// From a sampled trace's first gap on.
    sightings: Option<Sightings>,
}

fn clean_entry(number: u64) -> u64 {
    (number + 1) << 1
}

impl Cache {
    pub fn new(geometry: Geometry) -> Self {
        Self { entries: vec![0; geometry.entries], sets: Sets::new(geometry), sightings: None }
    }

    /// See [`Sightings::weigh`].
    pub fn weigh(&mut self, weight: f64) {
        self.sightings.get_or_insert_with(|| Sightings::new(self.entries.len())).weigh(weight);
    }

    pub fn doubts(&self) -> Doubts {
        self.sightings.as_ref().map(|sightings| sightings.doubts).unwrap_or_default()
    }

    /// What its tables take once they are full.
    pub fn bytes(geometry: Geometry, is_sampled: bool) -> usize {
        geometry.entries * (size_of::<u64>() + usize::from(is_sampled) * Sightings::BYTES_PER_ENTRY)
    }

    /// Makes it the most recently used of its set.
    #[inline]
    pub fn bring_in(&mut self, number: u64) -> Found {
        let start = self.sets.of(number) * self.sets.ways;
        let (set, wanted) = (&mut self.entries[start..][..self.sets.ways], clean_entry(number));
        let (mut carried, mut moved) = (wanted, 0);
        let is_hit = set.iter_mut().any(|entry| {
            (carried, moved) = (std::mem::replace(entry, carried), moved + 1);
            carried & !1 == wanted
        });
        self.sightings.iter_mut().for_each(|it| it.note(start..start + moved, is_hit));
        if is_hit {
            set[0] = carried;
            return Found::Hit;
        }
        Found::Miss((carried & 1 != 0).then(|| (carried >> 1) - 1))
    }

    /// Returns whether it was dirty, if it is there.
    #[inline]
    pub fn set_dirty(&mut self, number: u64, is_dirty: bool) -> Option<bool> {
        let wanted = clean_entry(number);
        let entry = self.set(number).iter_mut().find(|entry| **entry & !1 == wanted)?;
        Some(std::mem::replace(entry, wanted | u64::from(is_dirty)) & 1 != 0)
    }

    /// Returns whether it was there.
    pub fn remove(&mut self, number: u64) -> bool {
        let (set, wanted) = (self.set(number), clean_entry(number));
        let Some(way) = set.iter().position(|entry| entry & !1 == wanted) else { return false };
        set[way] = 0;
        set[way..].rotate_left(1);
        let start = self.sets.of(number) * self.sets.ways;
        self.sightings.iter_mut().for_each(|it| it.remove(start + way..start + self.sets.ways));
        true
    }

    #[inline]
    fn set(&mut self, number: u64) -> &mut [u64] {
        &mut self.entries[self.sets.of(number) * self.sets.ways..][..self.sets.ways]
    }
}
