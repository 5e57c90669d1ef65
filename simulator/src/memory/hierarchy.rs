//! Takes accesses through the levels. `reference.rs` states the same rules plainly.

use std::ops::Range;

use heapsmith_trace::Access;

use super::cache::{Cache, Found};
use super::coherence::Losses;
use super::front::Front;
use super::overlap::{Miss, Pipeline, Target};
use super::tiers::Tiers;
use super::walker::Walker;
use super::{Counter, Counts, Doubts, HEAP, HUGE_PAGE, LEVEL_BITS, LINE_BITS, PAGE_BITS};
use crate::machine::{LINE_BYTES, Specification};

struct Core {
    front: Front,
    l2: Cache,
    stlb: Cache,
    huge_stlb: Option<Cache>,
    walker: Walker,
    pipeline: Option<Pipeline>,
}

/// What lies beyond the cores.
struct Shared {
    llc: Cache,
    tiers: Tiers,
    l2_cycles: u32,
    llc_cycles: u32,
}

/// The level that had a line.
#[derive(PartialEq, PartialOrd)]
enum Source {
    L2,
    Llc,
    Memory,
}

pub(crate) struct Hierarchy {
    pub counts: Counts,
    machine: Specification,
    /// Each starts with its first access.
    cores: Vec<Core>,
    shared: Shared,
    losses: Losses,
    has_huge_pages: bool,
    clock: u64,
}

impl Hierarchy {
    pub fn new(machine: &Specification) -> Self {
        Self {
            counts: Counts::default(),
            machine: machine.clone(),
            cores: Vec::new(),
            shared: Shared {
                llc: Cache::new(machine.llc.geometry()),
                tiers: Tiers::new(&machine.memory),
                l2_cycles: machine.l2.cycles,
                llc_cycles: machine.llc.cycles,
            },
            losses: Losses::default(),
            has_huge_pages: machine.translates_huge_pages(),
            clock: 0,
        }
    }

    /// What the largest of its tables takes.
    pub fn table_bytes(machine: &Specification, is_sampled: bool) -> u64 {
        Cache::bytes(machine.llc.geometry(), is_sampled) as u64
    }

    /// From now on, addresses that are marked as the [`HEAP`]'s lie on huge pages.
    pub fn give_huge_pages(&mut self) {
        if !std::mem::replace(&mut self.machine.huge_pages, true) {
            self.has_huge_pages = self.machine.translates_huge_pages();
            self.cores.iter_mut().for_each(|core| core.walker = Walker::new(&self.machine));
        }
    }

    pub fn gives_huge_pages(&self) -> bool {
        self.machine.huge_pages
    }

    /// Keeps each range of heap addresses in the given tier, whatever its capacity.
    pub fn pin(&mut self, ranges: &[(Range<u64>, usize)]) {
        self.shared.tiers.pinned = ranges.to_vec();
    }

    /// Which counter has the cycles that its cores lose.
    pub fn stall_counter(&self) -> Counter {
        if self.machine.overlap.is_some() { Counter::FeltCycles } else { Counter::StallCycles }
    }

    /// For a sampled trace: 0 at the start of a gap, and after the next window's warming, how many
    /// accesses each stands for.
    pub fn weigh(&mut self, weight: f64) {
        self.shared.llc.weigh(weight);
        for Core { l2, stlb, huge_stlb, .. } in &mut self.cores {
            [l2, stlb].into_iter().chain(huge_stlb).for_each(|cache| cache.weigh(weight));
        }
    }

    /// For the counters whose levels remember more than one window.
    pub fn doubts(&self) -> [(Counter, Doubts); 3] {
        let (mut l2, mut walks) = Default::default();
        for core in &self.cores {
            l2 = core.l2.doubts() + l2;
            walks =
                core.huge_stlb.iter().fold(core.stlb.doubts() + walks, |sum, it| sum + it.doubts());
        }
        [
            (Counter::L2Misses, l2),
            (Counter::LlcMisses, self.shared.llc.doubts()),
            (Counter::Walks, walks),
        ]
    }

    /// Makes a thread's accesses, given the base address of each owner. After each one that was
    /// not a hit, `missed` gets its owner and its L1, last-level and TLB misses.
    #[inline]
    pub fn run(
        &mut self,
        thread: u32,
        mut accesses: &[Access],
        bases: &[u64],
        mut missed: impl FnMut(usize, [u64; 3]),
    ) {
        let core = self.core_of(thread);
        loop {
            let take_hits = if self.cores.len() > 1 {
                Front::take_hits::<true>
            } else {
                Front::take_hits::<false>
            };
            let hits = take_hits(&mut self.cores[core].front, accesses, bases, &mut self.clock);
            let Some((access, rest)) = accesses[hits..].split_first() else { return };
            accesses = rest;
            // Only a damaged trace names an object that has no address.
            let Some(base) = bases.get(access.owner()) else { continue };
            let watched = [Counter::L1Misses, Counter::LlcMisses, Counter::DtlbMisses];
            let before = watched.map(|counter| self.counts[counter]);
            let target = Target { owner: access.owner(), offset: access.offset() };
            self.touch_on(core, base + target.offset, access.size(), access.is_write(), target);
            let added = [0, 1, 2].map(|index| self.counts[watched[index]] - before[index]);
            if added != [0; 3] {
                missed(access.owner(), added);
            }
        }
    }

    /// Touches each line of a range that is not empty, and returns the cycles that takes.
    #[inline(always)]
    pub fn touch(&mut self, thread: u32, address: u64, bytes: u64, is_write: bool) -> u64 {
        if let ([Core { front, .. }], 0) = (&mut self.cores[..], thread)
            && address % LINE_BYTES + bytes <= LINE_BYTES
            && front.hits_at_once(address >> LINE_BITS, is_write, self.clock + 1)
        {
            self.clock += 1;
            return self.machine.l1d.cycles.into();
        }
        self.touch_with_care(thread, address, bytes, is_write)
    }

    fn touch_with_care(&mut self, thread: u32, address: u64, bytes: u64, is_write: bool) -> u64 {
        let (core, before) = (self.core_of(thread), self.counts[Counter::StallCycles]);
        self.touch_on(core, address, bytes, is_write, Target::default());
        let lines = (address + bytes).div_ceil(LINE_BYTES) - address / LINE_BYTES;
        lines * u64::from(self.machine.l1d.cycles) + self.counts[Counter::StallCycles] - before
    }

    /// Brings a range into the levels beyond the first, unless L2 shows it to be in use already.
    /// Returns the number of lines.
    pub fn warm(&mut self, thread: u32, address: u64, bytes: u64) -> u64 {
        let (core, uncounted) = (self.core_of(thread), &mut Counts::default());
        let Core { l2, stlb, .. } = &mut self.cores[core];
        let (first, end) = (address / LINE_BYTES, (address + bytes).div_ceil(LINE_BYTES));
        for line in first..end {
            if self.shared.fetch(l2, line, uncounted).0 == Source::L2 {
                return line - first;
            }
            if !self.has_huge_pages || address & HEAP == 0 {
                stlb.bring_in(line >> (PAGE_BITS - LINE_BITS));
            }
        }
        end - first
    }

    #[inline]
    fn core_of(&mut self, thread: u32) -> usize {
        let core = if (thread as usize) < self.machine.cores {
            thread as usize
        } else {
            thread as usize % self.machine.cores
        };
        while self.cores.len() <= core {
            self.add_core();
        }
        core
    }

    #[cold]
    fn add_core(&mut self) {
        let machine = &self.machine;
        self.cores.push(Core {
            front: Front::new(machine),
            l2: Cache::new(machine.l2.geometry()),
            stlb: Cache::new(machine.stlb.geometry()),
            huge_stlb: machine.stlb.huge.map(Cache::new),
            walker: Walker::new(machine),
            pipeline: machine.overlap.map(Pipeline::new),
        });
    }

    #[inline]
    fn touch_on(
        &mut self,
        core: usize,
        mut address: u64,
        bytes: u64,
        is_write: bool,
        target: Target,
    ) {
        let end = address + bytes;
        while address < end {
            let in_line = (LINE_BYTES - address % LINE_BYTES).min(end - address);
            let mask = u64::MAX >> (LINE_BYTES - in_line) << (address % LINE_BYTES);
            self.clock += 1;
            let (line, needs_care) = (address >> LINE_BITS, is_write && self.cores.len() > 1);
            if needs_care || !self.cores[core].front.hits_at_once(line, is_write, self.clock) {
                self.translate(core, address);
                self.use_line(core, address, mask, is_write, target);
            }
            address += in_line;
        }
    }

    #[inline]
    fn translate(&mut self, core: usize, address: u64) {
        let Core { front, stlb, huge_stlb, walker, l2, pipeline } = &mut self.cores[core];
        let (is_huge, counts) = (self.has_huge_pages && address & HEAP != 0, &mut self.counts);
        let page = if is_huge {
            address >> (PAGE_BITS + LEVEL_BITS) | HUGE_PAGE
        } else {
            address >> PAGE_BITS
        };
        if front.use_page(page, self.clock) {
            return;
        }
        counts[Counter::DtlbMisses] += 1;
        counts[Counter::StallCycles] += u64::from(self.machine.stlb.cycles);
        if huge_stlb.as_mut().filter(|_| is_huge).unwrap_or(stlb).bring_in(page) == Found::Hit {
            return;
        }
        counts[Counter::Walks] += 1;
        walker.walk(address, |line| {
            let (_, cycles) = self.shared.fetch(l2, line, counts);
            counts[Counter::WalkReferences] += 1;
            counts[Counter::StallCycles] += u64::from(cycles);
            pipeline.iter_mut().for_each(|it| it.walk_cycles += u64::from(cycles));
        });
    }

    #[inline]
    fn use_line(&mut self, core: usize, address: u64, bytes: u64, is_write: bool, target: Target) {
        let (line, is_threaded) = (address >> LINE_BITS, self.cores.len() > 1);
        let Core { front, l2, pipeline, .. } = &mut self.cores[core];
        let takes_over = is_threaded && is_write && !front.l1.is_dirty(line);
        if let Found::Miss(evicted) = front.use_line(line, is_write, self.clock) {
            let counts = &mut self.counts;
            if let Some(evicted) = evicted.filter(|&line| l2.set_dirty(line, true).is_none()) {
                self.shared.write_back(evicted, counts);
            }
            let (source, cycles) = self.shared.fetch(l2, line, counts);
            counts[Counter::L1Misses] += 1;
            counts[Counter::L2Misses] += u64::from(source > Source::L2);
            counts[Counter::LlcMisses] += u64::from(source > Source::Llc);
            let stall_cycles = cycles - self.machine.l1d.cycles;
            counts[Counter::StallCycles] += u64::from(stall_cycles);
            let is_shared = is_threaded && source > Source::L2;
            let was_taken = is_shared && self.losses.note_miss(core, line, bytes, counts);
            if let Some(pipeline) = pipeline {
                let long_cycles = (source > Source::L2 && !was_taken).then_some(stall_cycles);
                let miss = Miss { address, target, is_write, long_cycles };
                // No prefetcher or buffer hides a line that cores keep taking from each other.
                counts[Counter::FeltCycles] += pipeline.miss(miss, self.clock)
                    + if was_taken { u64::from(stall_cycles) } else { 0 };
            }
            if is_shared {
                self.clean_elsewhere(core, line);
            }
        }
        if takes_over {
            self.remove_elsewhere(core, line);
        }
        if is_threaded && is_write {
            self.losses.note_write(line, bytes);
        }
    }

    fn clean_elsewhere(&mut self, core: usize, line: u64) {
        for (_, other) in self.cores.iter_mut().enumerate().filter(|(index, _)| *index != core) {
            if other.front.l1.clean(line) | (other.l2.set_dirty(line, false) == Some(true)) {
                self.shared.write_back(line, &mut self.counts);
            }
        }
    }

    fn remove_elsewhere(&mut self, core: usize, line: u64) {
        for (index, other) in self.cores.iter_mut().enumerate() {
            if index != core && other.front.l1.remove(line) | other.l2.remove(line) {
                self.losses.note_loss(index, line);
            }
        }
    }
}

impl Shared {
    /// Brings a line into `l2` and the last level, and says where it was and what that cost.
    #[inline]
    fn fetch(&mut self, l2: &mut Cache, line: u64, counts: &mut Counts) -> (Source, u32) {
        let Found::Miss(evicted) = l2.bring_in(line) else { return (Source::L2, self.l2_cycles) };
        evicted.into_iter().for_each(|evicted| self.write_back(evicted, counts));
        let Found::Miss(evicted) = self.llc.bring_in(line) else {
            return (Source::Llc, self.llc_cycles);
        };
        evicted.into_iter().for_each(|evicted| self.tiers.write(evicted, counts));
        (Source::Memory, self.tiers.read(line, counts))
    }

    fn write_back(&mut self, line: u64, counts: &mut Counts) {
        if self.llc.set_dirty(line, true).is_none() {
            self.tiers.write(line, counts);
        }
    }
}
