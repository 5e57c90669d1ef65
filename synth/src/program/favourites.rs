//! What a design that lists no program still tells of it: the sizes that its classes favour.

use std::ops::RangeInclusive;

use super::sighting::Requests;
use crate::SizeClass;
use crate::design::LARGEST_SMALL;
use crate::design::size_class::STEP;
use crate::search::optimise::LEAST_CACHED_BLOCKS;

/// Nearly every program is busy with sizes up to this.
const LARGEST_COMMON: u32 = 128;
/// A size is busy if it has one in so many requests. Large ones get a class for far fewer.
const BUSY_SMALL: u64 = 400;
const BUSY_LARGE: u64 = 5000;

fn is_large(class: &SizeClass) -> bool {
    class.from > LARGEST_SMALL
}

/// A large size gets a class only if it was asked for. Any small one has a class, but the least
/// cache never grows with the size, so one above a smaller class's was earned.
fn favourites(classes: &[SizeClass]) -> Vec<&SizeClass> {
    let mut least_cached = *LEAST_CACHED_BLOCKS.end();
    let is_favourite = |class: &&SizeClass| {
        least_cached = least_cached.min(class.cached_blocks.into());
        is_large(class)
            || class.bytes > LARGEST_COMMON && u32::from(class.cached_blocks) > least_cached
    };
    classes.iter().filter(is_favourite).collect()
}

/// Inputs move a program's sizes a good deal, so only a third or less in common is a sign.
fn are_few(classes: &[&SizeClass], counts: impl Fn(&SizeClass) -> bool) -> bool {
    3 * classes.iter().filter(|class| counts(class)).count() <= classes.len()
}

/// `fresh` are the classes of a design for the trace that made `requests`.
pub(super) fn are_of_another_program(
    stored: &[SizeClass],
    fresh: &[SizeClass],
    requests: &Requests,
) -> bool {
    let (stored, fresh) = (favourites(stored), favourites(fresh));
    let count = |sizes: RangeInclusive<u32>| requests.range(sizes).map(|(_, count)| count).sum();
    let all: u64 = count(0..=u32::MAX);
    let is_busy = |class: &SizeClass| match is_large(class) {
        // It was made for its last step, and then widened.
        true => count(class.bytes - STEP + 1..=class.bytes) > all / BUSY_LARGE,
        false => count(class.from..=class.bytes) > all / BUSY_SMALL,
    };
    let is_stored =
        |new: &SizeClass| stored.iter().any(|old| old.from <= new.bytes && new.from <= old.bytes);
    // A single favourite could be down to the input.
    stored.len() > 1 && are_few(&stored, is_busy) && are_few(&fresh, is_stored)
}
