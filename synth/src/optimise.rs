//! From a profile to a design: classes first, then each class's spans and cache, then policies.

use std::ops::RangeInclusive;

use crate::classes::{self, planned_objects};
use crate::design::{LARGEST_SMALL, MAX_ARENAS, STEP};
use crate::profile::{CACHE_LIMITS, SizeUse};
use crate::spans::SpanChoices;
use crate::{Design, Profile, SizeClass};

/// What a refill or flush costs apart from its blocks, in cached calls.
const CACHE_TRIP: f64 = 12.0;
/// Every class is ready for this much use, whatever the profile saw.
const UNSEEN_CLASS_BYTES: f64 = 1024.0 * 1024.0;
const LEAST_CACHED_BYTES: u32 = 8 << 10;
const LEAST_CACHED_BLOCKS: RangeInclusive<u32> = 2..=64;
const MOST_CACHED_BYTES: u32 = 512 << 10;
const MOST_RETAINED_KIB: u64 = 64 << 10;
/// Below this, a heap is too small for its size to set the price of time.
const SMALLEST_PRICED_HEAP: u64 = 256 << 10;

/// How to trade time against memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Goal {
    /// One per cent of allocator time is worth one per cent of memory.
    Balanced,
    /// Time counts sixteen times as much.
    Speed,
    /// Memory counts sixteen times as much.
    Memory,
}

impl Design {
    /// The design that the cost model rates best. The same profile always gives the same design.
    pub fn optimise(profile: &Profile, goal: Goal) -> Self {
        let weight = match goal {
            Goal::Balanced => 1.0,
            Goal::Speed => 16.0,
            Goal::Memory => 1.0 / 16.0,
        };
        let time_price = weight * profile.peak_live_bytes.max(SMALLEST_PRICED_HEAP) as f64;
        let mut classes: Vec<SizeClass> = classes::choose(profile, time_price)
            .into_iter()
            .map(|steps| size_class(profile, steps, time_price))
            .collect();
        widen(&mut classes);

        let defaults = Self::with_classes(classes);
        let dip_kib = (profile.deepest_dip_bytes / 1024 * 5 / 4).min(MOST_RETAINED_KIB) as u32;
        Self {
            retained_kib: defaults.retained_kib.max(dip_kib),
            scavenge_kib: (f64::from(defaults.scavenge_kib) * weight) as u32,
            arenas: profile.threads.clamp(defaults.arenas, MAX_ARENAS),
            ..defaults
        }
    }
}

fn size_class(profile: &Profile, steps: RangeInclusive<usize>, time_price: f64) -> SizeClass {
    let (from, bytes) = ((*steps.start() as u32 - 1) * STEP + 1, *steps.end() as u32 * STEP);
    let sizes = &profile.sizes[steps];
    let objects: f64 = sizes.iter().map(planned_objects).sum();
    let spans = SpanChoices::new(bytes);
    let (span_kib, _) = spans.best(objects.max(UNSEEN_CLASS_BYTES / f64::from(bytes)));
    let (first_span_kib, _) = spans.best(objects.min(f64::from(span_kib * 1024 / bytes)));
    SizeClass {
        from,
        bytes,
        first_span_kib,
        span_kib,
        cached_blocks: cached_blocks(sizes, bytes, time_price),
    }
}

/// Weighs the trips that each limit took in the profile against the memory that it can leave idle.
fn cached_blocks(sizes: &[SizeUse], bytes: u32, time_price: f64) -> u16 {
    let least = (LEAST_CACHED_BYTES / bytes)
        .clamp(*LEAST_CACHED_BLOCKS.start(), *LEAST_CACHED_BLOCKS.end());
    let cost = |&(index, limit): &(usize, u16)| {
        let trips: f64 = sizes.iter().map(|size| size.cache_trip_shares[index]).sum();
        trips * CACHE_TRIP * time_price + f64::from(u32::from(limit) * bytes) / 2.0
    };
    let allowed = CACHE_LIMITS
        .into_iter()
        .enumerate()
        .filter(|&(_, limit)| u32::from(limit) * bytes <= MOST_CACHED_BYTES);
    allowed
        .min_by(|a, b| cost(a).total_cmp(&cost(b)))
        .map_or(0, |(_, limit)| limit)
        .max(least as u16)
}

/// Lets a large class also serve sizes slightly below those seen, as another input may ask for.
fn widen(classes: &mut [SizeClass]) {
    let mut covered = LARGEST_SMALL;
    for class in classes {
        let slightly_below = (class.bytes - class.bytes / 64) / STEP * STEP;
        class.from = class.from.min(slightly_below.max(covered) + 1);
        covered = covered.max(class.bytes);
    }
}
