//! What the optimiser needs to know of a program's heap, gathered in one pass.

use anyhow::{Result, ensure};
use heapsmith_trace::{Event, ObjectId, Trace};

use crate::design::{LARGEST_SMALL, STEP};

/// The largest size that may get a class.
pub(crate) const LARGEST_CLASS: u32 = 128 << 10;
const STEPS: usize = (LARGEST_CLASS / STEP) as usize;
/// Thread-cache limits to try, in blocks.
pub(crate) const CACHE_LIMITS: [u16; 11] = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024];

/// The use of all sizes that round up to one multiple of 16.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SizeUse {
    /// Allocations and frees, as a share of all calls.
    pub call_share: f64,
    /// Objects live when the whole heap peaked.
    pub live_at_peak: f64,
    /// The most that were live at any time.
    pub most_live: f64,
    /// The share of these objects that the back end's 8-byte tag would push into the next step.
    pub tag_spills: f64,
    /// For each of [`CACHE_LIMITS`], its refills and flushes as a share of all calls.
    pub cache_trip_shares: [f64; CACHE_LIMITS.len()],
}

/// How one or more traces use the heap.
#[derive(Clone, Debug)]
pub struct Profile {
    /// Indexed by size in steps of 16.
    pub(crate) sizes: Vec<SizeUse>,
    pub(crate) peak_live_bytes: u64,
    pub(crate) threads: u32,
    /// The most that live bytes fell and then rose again.
    pub(crate) deepest_dip_bytes: u64,
}

impl Profile {
    /// Each trace counts equally towards speed, and the most demanding decides on memory.
    pub fn of(traces: &[Trace]) -> Result<Self> {
        ensure!(!traces.is_empty(), "there is no trace to design for");
        let mut profile = Self {
            sizes: vec![SizeUse::default(); STEPS + 1],
            peak_live_bytes: 0,
            threads: 0,
            deepest_dip_bytes: 0,
        };
        for trace in traces {
            let summary = trace.summary();
            ensure!(
                summary.calls() > 0,
                "{} has no allocations to design for",
                trace.path().display()
            );
            let (mut tally, mut events) = (Tally::new(), trace.events());
            events.read(summary.calls_at_peak as usize, |event| tally.add(event))?;
            tally.sizes.iter_mut().for_each(|size| size.live_at_peak = size.live);
            events.read(usize::MAX, |event| tally.add(event))?;
            profile.absorb(&tally, trace, traces.len());
        }
        Ok(profile)
    }

    fn absorb(&mut self, tally: &Tally, trace: &Trace, trace_count: usize) {
        let summary = trace.summary();
        let share = |count: u64| count as f64 / summary.calls() as f64 / trace_count as f64;
        for (size, counts) in self.sizes.iter_mut().zip(&tally.sizes) {
            size.call_share += share(counts.calls);
            size.live_at_peak = size.live_at_peak.max(counts.live_at_peak as f64);
            size.most_live = size.most_live.max(counts.most_live as f64);
            size.tag_spills =
                size.tag_spills.max(counts.tag_spills as f64 / counts.allocations.max(1) as f64);
            for (trips, cache) in size.cache_trip_shares.iter_mut().zip(counts.caches) {
                *trips += share(cache.trips);
            }
        }
        self.peak_live_bytes = self.peak_live_bytes.max(summary.peak_live_bytes);
        self.threads = self.threads.max(summary.threads);
        self.deepest_dip_bytes = self.deepest_dip_bytes.max(tally.dips.deepest);
    }
}

/// Follows the fill of a thread-cache list as `c/cache.h` would run it.
#[derive(Clone, Copy, Default)]
struct CacheTrial {
    blocks: u16,
    trips: u64,
}

#[derive(Clone, Default)]
struct SizeCounts {
    calls: u64,
    allocations: u64,
    tag_spills: u64,
    live: u64,
    live_at_peak: u64,
    most_live: u64,
    caches: [CacheTrial; CACHE_LIMITS.len()],
}

impl SizeCounts {
    fn allocate(&mut self, size: u64) {
        self.calls += 1;
        self.allocations += 1;
        self.tag_spills += u64::from(size.wrapping_sub(1) % u64::from(STEP) >= 8);
        self.live += 1;
        self.most_live = self.most_live.max(self.live);
        for (cache, limit) in self.caches.iter_mut().zip(CACHE_LIMITS) {
            cache.trips += u64::from(cache.blocks == 0);
            cache.blocks = cache.blocks.checked_sub(1).unwrap_or(limit / 2);
        }
    }

    fn free(&mut self) {
        self.calls += 1;
        self.live -= 1;
        for (cache, limit) in self.caches.iter_mut().zip(CACHE_LIMITS) {
            cache.trips += u64::from(cache.blocks == limit);
            cache.blocks = if cache.blocks == limit { 1 } else { cache.blocks + 1 };
        }
    }
}

#[derive(Default)]
struct Dips {
    live_bytes: u64,
    highest: u64,
    lowest_since_highest: u64,
    deepest: u64,
}

impl Dips {
    fn change(&mut self, freed: u64, allocated: u64) {
        self.live_bytes = self.live_bytes - freed + allocated;
        self.lowest_since_highest = self.lowest_since_highest.min(self.live_bytes);
        self.deepest =
            self.deepest.max(self.live_bytes.min(self.highest) - self.lowest_since_highest);
        if self.live_bytes > self.highest {
            (self.highest, self.lowest_since_highest) = (self.live_bytes, self.live_bytes);
        }
    }
}

struct Tally {
    /// Entry 0 takes the objects that no class would serve.
    sizes: Vec<SizeCounts>,
    step_of_object: Vec<u16>,
    dips: Dips,
}

impl Tally {
    fn new() -> Self {
        Self {
            sizes: vec![SizeCounts::default(); STEPS + 1],
            step_of_object: Vec::new(),
            dips: Dips::default(),
        }
    }

    fn add(&mut self, event: Event) {
        match event {
            Event::Allocate { object, request, .. } => {
                let alignment = 1 << request.align_log2;
                let largest_class =
                    if alignment <= LARGEST_SMALL.into() { LARGEST_CLASS } else { 0 };
                let size = request.size.max(1).next_multiple_of(alignment);
                self.allocate(object, size, largest_class);
                self.dips.change(0, request.size);
            }
            Event::Reallocate { object, old_size, size, .. } => {
                self.free(object);
                self.allocate(object, size.max(1), LARGEST_SMALL);
                self.dips.change(old_size, size);
            }
            Event::Free { object, size, .. } => {
                self.free(object);
                self.dips.change(size, 0);
            }
            _ => {}
        }
    }

    fn allocate(&mut self, object: ObjectId, size: u64, largest_class: u32) {
        let step = if size <= largest_class.into() { size.div_ceil(STEP.into()) as u16 } else { 0 };
        let index = object.0 as usize;
        self.step_of_object.resize(self.step_of_object.len().max(index + 1), 0);
        self.step_of_object[index] = step;
        self.sizes[usize::from(step)].allocate(size);
    }

    fn free(&mut self, object: ObjectId) {
        self.sizes[usize::from(self.step_of_object[object.0 as usize])].free();
    }
}
