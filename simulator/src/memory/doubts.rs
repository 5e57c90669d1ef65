//! How far a cache's count of misses may be off, because it did not see the gaps in a sampled trace.
//!
//! Such a cache is right on average while a program keeps to one pattern. It errs in two ways, and
//! the lines that may be cases of each are counted as they come.

use std::ops::{Add, Range};

/// Both are scaled to the whole run.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Doubts {
    /// A miss stands for many others. But if a later window finds that line in use, it may have
    /// belonged to a new working set, which the gaps would have brought in once and for all.
    pub too_many: f64,
    /// A hit on a line that was last seen a whole cache's worth of misses ago. It is true only if the
    /// gaps used that line.
    pub too_few: f64,
}

impl Add for Doubts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { too_many: self.too_many + other.too_many, too_few: self.too_few + other.too_few }
    }
}

#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Sighting {
    /// [`Sightings::misses`] at that time.
    misses: f64,
    /// The further misses that the one which brought it in was taken for.
    stood_for: f32,
    window: u32,
}

/// When each entry of a cache was last seen.
pub(super) struct Sightings {
    entries: Vec<Sighting>,
    /// Scaled, so far.
    misses: f64,
    /// For how many accesses each one now stands, and 0 while they only warm the cache.
    weight: f64,
    window: u32,
    pub doubts: Doubts,
}

impl Sightings {
    pub const BYTES_PER_ENTRY: usize = size_of::<Sighting>();

    pub fn new(entries: usize) -> Self {
        let (entries, doubts) = (bytemuck::zeroed_vec(entries), Doubts::default());
        Self { entries, misses: 0.0, weight: 0.0, window: 0, doubts }
    }

    /// A weight of 0 starts a gap, and any other goes on with the window after it.
    pub fn weigh(&mut self, weight: f64) {
        self.window = self.window.wrapping_add(u32::from(weight == 0.0));
        self.weight = weight;
    }

    /// The first of the `moved` entries has left, and the others have moved up.
    pub fn remove(&mut self, moved: Range<usize>) {
        self.entries[moved].rotate_left(1);
    }

    /// The last of the `moved` entries was hit or replaced, and has become the first.
    #[inline(never)]
    pub fn note(&mut self, moved: Range<usize>, is_hit: bool) {
        self.entries[moved.clone()].rotate_right(1);
        let (capacity, last) = (self.entries.len() as f64, &mut self.entries[moved.start]);
        if !is_hit {
            self.misses += self.weight;
            last.stood_for = (self.weight - 1.0).max(0.0) as f32;
        } else if last.window != self.window {
            self.doubts.too_many += f64::from(std::mem::take(&mut last.stood_for));
            if self.misses - last.misses > capacity {
                self.doubts.too_few += self.weight;
            }
        }
        (last.misses, last.window) = (self.misses, self.window);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_gap_could_have_changed_is_doubted() {
        let mut seen = Sightings::new(8);
        let mut window = |events: &[(usize, bool)]| {
            seen.weigh(0.0);
            seen.weigh(5.0);
            events.iter().for_each(|&(index, is_hit)| seen.note(index..index + 1, is_hit));
            (seen.doubts.too_many, seen.doubts.too_few)
        };
        assert_eq!(window(&[(0, false), (0, true)]), (0.0, 0.0));
        assert_eq!(window(&[(0, true), (0, true)]), (4.0, 0.0));
        assert_eq!(window(&[(0, true), (1, false), (2, false)]), (4.0, 0.0));
        assert_eq!(window(&[(0, true)]), (4.0, 5.0));
    }
}
