//! Gives a block its final size at birth, where its site's blocks always grow to about the same.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use super::contexts::Contexts;
use super::plan::{Grouping, Shape};
use crate::design::size_class::STEP;

/// A larger block lies in the heap, where it can often grow in place.
const MOST_ROOM: f64 = 16384.0;
/// Of its room, which the average block must come to fill.
const LEAST_FILLED: f64 = 0.6;
/// Of all allocations. Fewer moves than this cost less than asking who calls.
const LEAST_SHARE_OF_MOVES: f64 = 0.005;

/// What became of the blocks that were born in a context.
#[derive(Clone, Copy, Default)]
pub(super) struct Growth {
    births: f64,
    /// Reallocations into a larger class.
    moves: f64,
    /// Of the largest size that each reached.
    sum: f64,
    sum_of_squares: f64,
    most: f64,
}

impl Growth {
    pub fn of_one(largest_bytes: u64, moves: u32) -> Self {
        let size = largest_bytes as f64;
        Self {
            births: 1.0,
            moves: moves.into(),
            sum: size,
            sum_of_squares: size * size,
            most: size,
        }
    }

    /// A size that holds nearly all of them, if they move and that would not be much too large.
    fn room(self) -> Option<u32> {
        let mean = self.sum / self.births;
        let deviation = (self.sum_of_squares / self.births - mean * mean).max(0.0).sqrt();
        let room = self.most.min(mean + 2.0 * deviation);
        (self.moves >= self.births && room <= MOST_ROOM && mean >= LEAST_FILLED * room)
            .then(|| (room.ceil() as u32).next_multiple_of(STEP))
    }
}

impl AddAssign for Growth {
    fn add_assign(&mut self, other: Self) {
        self.births += other.births;
        self.moves += other.moves;
        self.sum += other.sum;
        self.sum_of_squares += other.sum_of_squares;
        self.most = self.most.max(other.most);
    }
}

/// One for each size of room.
pub(super) fn candidates(contexts: &Contexts) -> Vec<Grouping> {
    let mut by_room: BTreeMap<u32, Vec<u8>> = BTreeMap::new();
    for member in contexts.matching(|context| context.class > 0) {
        if let Some(room) = contexts.get(member).own.growth.room() {
            by_room.entry(room).or_default().push(member);
        }
    }
    let allocations: f64 = contexts.all.iter().map(|context| context.own.allocations).sum();
    by_room.retain(|_, members| {
        let moves: f64 = members.iter().map(|&it| contexts.get(it).own.growth.moves).sum();
        moves >= LEAST_SHARE_OF_MOVES * allocations
    });
    let grouping = |(room, members)| Grouping::new("room to grow", members, Shape::Roomy(room));
    by_room.into_iter().map(grouping).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn room(sizes: &[u64], moves: u32) -> Option<u32> {
        let mut growth = Growth::default();
        sizes.iter().for_each(|&size| growth += Growth::of_one(size, moves));
        growth.room()
    }

    #[test]
    fn room_is_given_only_for_a_size_that_is_known() {
        assert_eq!(room(&[500; 10], 3), Some(512));
        assert_eq!(room(&[300, 400, 500], 3), Some(512));
        assert_eq!(room(&[[500; 999].as_slice(), &[900]].concat(), 3), Some(528));
        assert_eq!(room(&[32, 64, 128, 4096], 3), None);
        assert_eq!(room(&[500; 10], 0), None);
        assert_eq!(room(&[1 << 20; 10], 9), None);
        assert_eq!(room(&[], 0), None);
    }
}
