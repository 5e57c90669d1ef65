//! What the optimiser needs to know of a program's heap, gathered in one pass.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use heapsmith_trace::{Event, ObjectId, ThreadId, Trace};

use crate::design::LARGEST_SMALL;
use crate::design::size_class::STEP;

/// The largest size that may get a class.
pub(crate) const LARGEST_CLASS: u32 = 128 << 10;
const LARGEST_DENSE: u32 = 32 << 10;
/// Thread-cache limits to try, in blocks.
pub(crate) const CACHE_LIMITS: [u16; 11] = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024];

/// Each thread has lists of its own. The trials tell this many threads apart.
const TRIAL_THREADS: usize = 16;

/// The use of all sizes that round up to one step.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SizeUse {
    /// Allocations and frees, as a share of all calls.
    pub call_share: f64,
    /// Objects live when the whole heap peaked.
    pub live_at_peak: f64,
    /// The most that were live at any time.
    pub most_live: f64,
    /// Allocations that would need room in a new span, as a share of all calls.
    pub growth_share: f64,
    /// The share of these objects that the back end's 8-byte tag would push into the next step.
    pub tag_spills: f64,
    /// For each of [`CACHE_LIMITS`], its refills and flushes as a share of all calls.
    pub cache_trip_shares: [f64; CACHE_LIMITS.len()],
}

/// How one or more traces use the heap.
#[derive(Clone, Debug)]
pub struct Profile {
    /// The alignment that it is for.
    pub(crate) step: u32,
    /// Indexed by size in steps.
    pub(crate) sizes: Vec<SizeUse>,
    pub(crate) peak_live_bytes: u64,
    pub(crate) threads: u32,
    /// The most threads that had allocated and not yet ended.
    pub(crate) threads_at_once: u32,
    /// The most that live bytes fell and then rose again.
    pub(crate) deepest_dip_bytes: u64,
    /// The least of the traces' [`written_percent`](heapsmith_trace::Summary::written_percent).
    pub(crate) written_percent: BTreeMap<u64, u8>,
}

impl Profile {
    /// Each program counts equally towards speed, and each of its processes by its calls. The most
    /// demanding process decides on memory.
    pub fn of(traces: &[Trace]) -> Result<Self> {
        let [_, whole] = Self::of_start_and_whole(traces, STEP)?;
        Ok(whole)
    }

    /// The start leaves out the last quarter of each trace.
    pub(crate) fn of_start_and_whole(traces: &[Trace], step: u32) -> Result<[Self; 2]> {
        ensure!(!traces.is_empty(), "there is no trace to design for");
        let steps = (LARGEST_CLASS / step) as usize + 1;
        let [mut start, mut whole] = [(); 2].map(|()| Self {
            step,
            sizes: vec![SizeUse::default(); steps],
            peak_live_bytes: 0,
            threads: 0,
            threads_at_once: 0,
            deepest_dip_bytes: 0,
            written_percent: BTreeMap::new(),
        });
        let programs: f64 = traces.iter().map(|trace| trace.share().calls).sum();
        for trace in traces {
            let calls = trace.summary().calls();
            ensure!(
                trace.share().program_calls > 0,
                "{} has no allocations to design for",
                trace.path().display()
            );
            let mut tally =
                Tally { step, sizes: vec![SizeCounts::default(); steps], ..Tally::default() };
            let (mut events, start_calls) = (trace.events().with_time(), calls - calls / 4);
            while events.read((start_calls - events.calls()) as usize, |it| tally.add(it))? > 0 {}
            start.absorb(&tally, trace, programs);
            events.read(usize::MAX, |event| tally.add(event))?;
            whole.absorb(&tally, trace, programs);
        }
        Ok([start, whole])
    }

    /// What was live at the peak in the sizes that `c/linux/memory/density.h` takes for dense.
    pub(crate) fn dense_peak_bytes(&self) -> u64 {
        let steps: f64 = self.sizes[..=(LARGEST_DENSE / self.step) as usize]
            .iter()
            .enumerate()
            .map(|(step, size)| step as f64 * size.live_at_peak)
            .sum();
        steps as u64 * u64::from(self.step)
    }

    fn absorb(&mut self, tally: &Tally, trace: &Trace, programs: f64) {
        let calls: u64 = tally.sizes.iter().map(|size| size.calls).sum();
        let share =
            |count: u64| count as f64 / calls.max(1) as f64 * trace.share().calls / programs;
        for (size, counts) in self.sizes.iter_mut().zip(&tally.sizes) {
            size.call_share += share(counts.calls);
            size.growth_share += share(counts.growths);
            size.live_at_peak = size.live_at_peak.max(counts.live_at(tally.dips.highest) as f64);
            size.most_live = size.most_live.max(counts.most_live as f64);
            size.tag_spills =
                size.tag_spills.max(counts.tag_spills as f64 / counts.allocations.max(1) as f64);
            for &caches in &counts.caches {
                for (trips, cache) in size.cache_trip_shares.iter_mut().zip(caches) {
                    *trips += share(cache.trips);
                }
            }
        }
        self.peak_live_bytes = self.peak_live_bytes.max(tally.dips.highest);
        self.threads = self.threads.max(trace.summary().threads);
        self.threads_at_once = self.threads_at_once.max(tally.callers.most);
        self.deepest_dip_bytes = self.deepest_dip_bytes.max(tally.dips.deepest);
        for (&size, &percent) in &trace.summary().written_percent {
            let least = self.written_percent.entry(size).or_insert(percent);
            *least = percent.min(*least);
        }
    }
}

/// Follows the fill of a thread-cache list as `c/linux/threads/cache.h` would run it.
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
    /// The peak that had been reached when `live` last changed, and what `live` was at it.
    at_peak: (u64, u64),
    most_live: u64,
    /// How many objects its spans have room for, and how often that rose.
    room: u64,
    growths: u64,
    /// By thread.
    caches: Vec<[CacheTrial; CACHE_LIMITS.len()]>,
}

impl SizeCounts {
    /// `peak` is the latest.
    fn live_at(&self, peak: u64) -> u64 {
        if self.at_peak.0 == peak { self.at_peak.1 } else { self.live }
    }

    fn caches_of(&mut self, thread: ThreadId) -> impl Iterator<Item = (&mut CacheTrial, u16)> {
        let index = thread.0 as usize % TRIAL_THREADS;
        self.caches.resize(self.caches.len().max(index + 1), Default::default());
        self.caches[index].iter_mut().zip(CACHE_LIMITS)
    }

    fn allocate(&mut self, thread: ThreadId, size: u64) {
        self.calls += 1;
        self.allocations += 1;
        self.tag_spills += u64::from(size.wrapping_sub(1) % u64::from(STEP) >= 8);
        self.live += 1;
        self.most_live = self.most_live.max(self.live);
        self.growths += u64::from(self.live > self.room);
        self.room = self.room.max(self.live);
        for (cache, limit) in self.caches_of(thread) {
            cache.trips += u64::from(cache.blocks == 0);
            cache.blocks = cache.blocks.checked_sub(1).unwrap_or(limit / 2);
        }
    }

    fn free(&mut self, thread: ThreadId) {
        self.calls += 1;
        self.live -= 1;
        // A shallow dip only leaves holes. Spans empty once about half of the objects have gone.
        self.room = self.room.min(2 * self.live);
        for (cache, limit) in self.caches_of(thread) {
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

/// Counts threads from their first allocation. A free does not count, as it may follow the end.
#[derive(Default)]
struct Callers {
    is_running: Vec<bool>,
    running: u32,
    most: u32,
}

impl Callers {
    fn set(&mut self, ThreadId(thread): ThreadId, is_running: bool) {
        let index = thread as usize;
        self.is_running.resize(self.is_running.len().max(index + 1), false);
        let was_running = std::mem::replace(&mut self.is_running[index], is_running);
        self.running = self.running + u32::from(is_running) - u32::from(was_running);
        self.most = self.most.max(self.running);
    }
}

#[derive(Default)]
struct Tally {
    step: u32,
    /// Entry 0 takes the objects that no class would serve.
    sizes: Vec<SizeCounts>,
    step_of_object: Vec<u16>,
    dips: Dips,
    callers: Callers,
}

impl Tally {
    fn about_to_change(&mut self, step: u16) -> &mut SizeCounts {
        let size = &mut self.sizes[usize::from(step)];
        size.at_peak = (self.dips.highest, size.live_at(self.dips.highest));
        size
    }

    fn add(&mut self, event: Event) {
        match event {
            Event::Allocate { thread, object, request, .. } => {
                let alignment = 1 << request.align_log2;
                let largest_class =
                    if alignment <= LARGEST_SMALL.into() { LARGEST_CLASS } else { 0 };
                let size = request.size.max(1).next_multiple_of(alignment);
                self.allocate(thread, object, size, largest_class);
                self.dips.change(0, request.size);
            }
            Event::Reallocate { thread, object, old_size, size, .. } => {
                self.free(thread, object);
                self.allocate(thread, object, size.max(1), LARGEST_SMALL);
                self.dips.change(old_size, size);
            }
            Event::Free { thread, object, size, .. } => {
                self.free(thread, object);
                self.dips.change(size, 0);
            }
            Event::ThreadEnd { thread, .. } => self.callers.set(thread, false),
            _ => {}
        }
    }

    fn allocate(&mut self, thread: ThreadId, object: ObjectId, size: u64, largest_class: u32) {
        self.callers.set(thread, true);
        let step =
            if size <= largest_class.into() { size.div_ceil(self.step.into()) as u16 } else { 0 };
        let index = object.0 as usize;
        self.step_of_object.resize(self.step_of_object.len().max(index + 1), 0);
        self.step_of_object[index] = step;
        self.about_to_change(step).allocate(thread, size);
    }

    fn free(&mut self, thread: ThreadId, object: ObjectId) {
        self.about_to_change(self.step_of_object[object.0 as usize]).free(thread);
    }
}
