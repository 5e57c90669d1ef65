//! From a profile to a design: classes first, then each class's spans and cache, then policies.

use std::ops::RangeInclusive;

use super::classes::{self, planned_objects};
use crate::design::size_class::STEP;
use crate::design::spans::SpanChoices;
use crate::design::{LARGEST_SMALL, MAX_POLICY_KIB, arenas_for};
use crate::profile::{CACHE_LIMITS, SizeUse};
use crate::search::recipe::{Knob, Recipe};
use crate::{Design, Goal, Profile, SizeClass, Target};

/// What a refill or flush costs apart from its blocks, in cached calls.
const CACHE_TRIP: f64 = 12.0;
/// The same for making a span and giving it back.
const SPAN_LIFE: f64 = 30.0;
/// With more threads than this, the allocator shortens their lists to keep the sum the same.
const FULL_CACHES: u32 = 8;
/// Every class is ready for this much use, whatever the profile saw.
const UNSEEN_CLASS_BYTES: f64 = 1024.0 * 1024.0;
pub(crate) const LEAST_CACHED_BLOCKS: RangeInclusive<u32> = 2..=64;
const MOST_CACHED_BYTES: u32 = 512 << 10;
const MOST_RETAINED_KIB: u32 = 64 << 10;
/// The first 4 MiB are never huge pages.
const SMALLEST_HUGE_HEAP_KIB: u32 = 5 << 10;
/// Below this, a heap is too small for its size to set the price of time.
const SMALLEST_PRICED_HEAP: u64 = 256 << 10;

/// No trace shows what a larger heap would want, so the goal decides.
fn huge_from_kib(goal: Goal) -> u32 {
    match goal {
        Goal::Speed => 2 << 10,
        Goal::Balanced => 8 << 10,
        Goal::Memory => 256 << 10,
    }
}

/// A mapping costs system calls, and gives its memory back at once.
pub(super) fn direct_kib(goal: Goal) -> u32 {
    if goal == Goal::Speed { 16 << 10 } else { 256 }
}

impl Design {
    /// The design that is usual for the goal, with no search. The same profile always gives the same one.
    pub fn optimise(profile: &Profile, goal: Goal) -> Self {
        Self::from_recipe(profile, &Recipe::usual(goal, Target::Linux))
    }

    pub(crate) fn from_recipe(profile: &Profile, recipe: &Recipe) -> Self {
        let mut classes: Vec<SizeClass> =
            classes::choose(profile, recipe, time_price(profile, recipe, Knob::ClassTimeWeight))
                .into_iter()
                .map(|steps| size_class(profile, recipe, steps))
                .collect();
        widen(&mut classes);

        let (defaults, whole) =
            (Self::with_classes(classes), |knob: Knob| recipe.value(knob) as u32);
        let share_kib =
            |bytes: u64, knob: Knob| (bytes as f64 * recipe.value(knob) / 1024.0) as u32;
        let dip_kib =
            share_kib(profile.deepest_dip_bytes, Knob::RetainedDip).min(MOST_RETAINED_KIB);
        let huge_below_kib =
            share_kib(profile.dense_peak_bytes(), Knob::HugeShare).min(MAX_POLICY_KIB);
        let design = Self {
            goal: recipe.goal,
            small_code: recipe.goal == Goal::Memory && !recipe.target.is_hosted(),
            direct_kib: direct_kib(recipe.goal),
            huge_pages: whole(Knob::HugeEverywhere) == 1,
            retained_kib: whole(Knob::LeastRetainedKib).max(dip_kib),
            decay_ms: whole(Knob::DecayMs),
            scavenge_kib: whole(Knob::ScavengeKib),
            arenas: arenas_for(profile.threads),
            huge_below_kib: if huge_below_kib < SMALLEST_HUGE_HEAP_KIB {
                0
            } else {
                huge_below_kib
            },
            huge_from_kib: huge_from_kib(recipe.goal),
            dense_kib: profile.dense_kib(),
            sparse_kib: profile.sparse_kib(),
            populated_kib: whole(Knob::PopulatedKib),
            newest_span_first: whole(Knob::NewestSpanFirst) == 1,
            realloc_room_sixteenths: whole(Knob::ReallocRoomSixteenths),
            alignment: profile.step,
            ..defaults
        };
        design.fitted_to(recipe.target)
    }

    /// The ELF loader runs all threads on one core, and heeds no advice on huge pages. Its steps shrink
    /// with the free RAM, so they may be as large as such a page. No other process waits for its memory.
    pub(crate) fn fitted_to(self, target: Target) -> Self {
        match target {
            Target::ElfLoader => Self {
                target,
                arenas: 1,
                sweeper: false,
                decay_ms: 10_000,
                huge_pages: false,
                huge_below_kib: 0,
                huge_from_kib: 0,
                populated_kib: 2 << 10,
                ..self
            },
            _ => Self { target, ..self },
        }
    }
}

/// The bytes that are as bad as doubling the time of an allocator whose every call is cached.
fn time_price(profile: &Profile, recipe: &Recipe, weight: Knob) -> f64 {
    recipe.value(weight) * profile.peak_live_bytes.max(SMALLEST_PRICED_HEAP) as f64
}

fn size_class(profile: &Profile, recipe: &Recipe, steps: RangeInclusive<usize>) -> SizeClass {
    let (from, bytes) =
        ((*steps.start() as u32 - 1) * profile.step + 1, *steps.end() as u32 * profile.step);
    let sizes = &profile.sizes[steps];
    let objects: f64 = sizes.iter().map(planned_objects).sum();
    // Each thread leaves its own list and partly used span idle, so a byte there costs several.
    let copies = f64::from(profile.threads_at_once.clamp(1, FULL_CACHES));
    let price = |weight| time_price(profile, recipe, weight) / copies;
    let least_cached = recipe.value(Knob::LeastCachedBytes) as u32;
    let cached_blocks = cached_blocks(sizes, bytes, least_cached, price(Knob::CacheTimeWeight));

    // What fits in a thread's list comes and goes without its spans.
    let most_live: f64 = sizes.iter().map(|size| size.most_live).sum();
    let uncached = 1.0 - f64::from(cached_blocks) / most_live.max(cached_blocks.into());
    let growth: f64 = sizes.iter().map(|size| size.growth_share).sum();
    let making_bytes = growth * uncached * SPAN_LIFE * price(Knob::SpanTimeWeight);
    let spans = SpanChoices::new(bytes);
    let scaled = recipe.value(Knob::SpanScale) * objects.max(UNSEEN_CLASS_BYTES / f64::from(bytes));
    let (span_kib, _) = spans.cheapest(scaled, making_bytes);
    let first_objects = objects.min(f64::from(span_kib * 1024 / bytes));
    let (first_span_kib, _) =
        spans.cheapest(first_objects, making_bytes * first_objects / objects.max(1.0));
    SizeClass { from, bytes, first_span_kib, span_kib, cached_blocks, birth_order: false }
}

/// Weighs the trips that each limit took in the profile against the memory that it can leave idle.
fn cached_blocks(sizes: &[SizeUse], bytes: u32, least_bytes: u32, time_price: f64) -> u16 {
    let least =
        (least_bytes / bytes).clamp(*LEAST_CACHED_BLOCKS.start(), *LEAST_CACHED_BLOCKS.end());
    let seen = |index: usize| sizes.iter().map(|size| size.cache_trip_shares[index]).sum::<f64>();
    let cost = |&(index, limit): &(usize, u16)| {
        // A burst that only just fitted may not: a refill brings up to half the limit too many, and
        // once that overflows the list it does so at every burst.
        let trips = seen(index).midpoint(seen(index.saturating_sub(1)));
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
        if class.bytes.is_multiple_of(STEP) {
            class.from = class.from.min(slightly_below.max(covered) + 1);
        }
        covered = covered.max(class.bytes);
    }
}
