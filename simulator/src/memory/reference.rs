//! The hierarchy written for clarity alone, and the tests that hold the fast one equal to it.

use std::collections::{HashMap, HashSet};

use heapsmith_trace::{Access, ObjectId};
use rand::prelude::*;

use super::{Counter, Counts, HEAP, Hierarchy};
use crate::Machine;
use crate::machine::{Geometry, Specification};

/// Each set lists its numbers with whether they are dirty, least recently used first.
#[derive(Default)]
struct Level {
    sets: HashMap<u64, Vec<(u64, bool)>>,
}

impl Level {
    /// Whether it hit, and the dirty number that it evicted.
    fn bring_in(&mut self, geometry: Geometry, number: u64) -> (bool, Option<u64>) {
        let set = self.sets.entry(number % (geometry.entries / geometry.ways) as u64).or_default();
        let old = set.iter().position(|entry| entry.0 == number).map(|way| set.remove(way));
        set.push(old.unwrap_or((number, false)));
        let evicted = (set.len() > geometry.ways).then(|| set.remove(0));
        (old.is_some(), evicted.filter(|entry| entry.1).map(|entry| entry.0))
    }

    fn set_dirty(&mut self, number: u64, is_dirty: bool) -> Option<bool> {
        let entry = self.sets.values_mut().flatten().find(|entry| entry.0 == number)?;
        Some(std::mem::replace(&mut entry.1, is_dirty))
    }

    fn remove(&mut self, number: u64) -> bool {
        let was_there = self.set_dirty(number, false).is_some();
        self.sets.values_mut().for_each(|set| set.retain(|entry| entry.0 != number));
        was_there
    }
}

#[derive(Default)]
struct Core {
    l1: Level,
    l2: Level,
    /// By level, and by whether it is the array for huge pages.
    tlbs: [[Level; 2]; 2],
    /// The guest's and the host's, by level.
    walk_caches: [[Level; 4]; 2],
    /// The bytes that others have written to each line since they took it.
    lost: HashMap<u64, HashSet<u64>>,
}

struct Reference {
    machine: Specification,
    cores: Vec<Core>,
    llc: Level,
    pages_in_order: Vec<u64>,
    counts: Counts,
}

impl Reference {
    fn new(machine: &Specification) -> Self {
        let cores = (0..machine.cores).map(|_| Core::default()).collect();
        let (llc, pages_in_order, counts) = Default::default();
        Self { machine: machine.clone(), cores, llc, pages_in_order, counts }
    }

    fn touch(&mut self, thread: u32, address: u64, size: u64, is_write: bool) {
        let core = thread as usize % self.machine.cores;
        for line in address / 64..=(address + size - 1) / 64 {
            let bytes: HashSet<u64> =
                (address..address + size).filter(|byte| byte / 64 == line).collect();
            self.translate(core, line * 64);
            self.use_line(core, line, &bytes, is_write);
        }
    }

    fn translate(&mut self, core: usize, address: u64) {
        let is_huge = address & HEAP != 0 && self.machine.translates_huge_pages();
        let page = if is_huge { address >> 21 | 1 << 60 } else { address >> 12 };
        for (level, tlb) in [self.machine.dtlb, self.machine.stlb].into_iter().enumerate() {
            let huge = tlb.huge.filter(|_| is_huge);
            let array = &mut self.cores[core].tlbs[level][usize::from(huge.is_some())];
            self.counts[Counter::StallCycles] += u64::from(tlb.cycles);
            if array.bring_in(huge.unwrap_or(tlb.geometry()), page).0 {
                return;
            }
            self.counts[[Counter::DtlbMisses, Counter::Walks][level]] += 1;
        }
        let mut references = Vec::new();
        let entries =
            self.entries(core, 0, address, self.machine.huge_pages && address & HEAP != 0);
        for (target, is_entry) in
            entries.into_iter().map(|entry| (entry, true)).chain([(address, false)])
        {
            if self.machine.virtual_machine {
                references.extend(self.entries(
                    core,
                    1,
                    target,
                    self.machine.host_has_huge_pages(),
                ));
            }
            references.extend(is_entry.then_some(target));
        }
        for reference in references {
            let (_, cycles) = self.fetch(core, reference / 64);
            self.counts[Counter::WalkReferences] += 1;
            self.counts[Counter::StallCycles] += cycles;
        }
    }

    fn entries(&mut self, core: usize, table: usize, address: u64, is_huge: bool) -> Vec<u64> {
        let mut entries = Vec::new();
        for level in usize::from(is_huge)..4 {
            let index = address >> (12 + 9 * level);
            if !entries.is_empty() && self.machine.walk_caches[level - 1] > 0 {
                let ways = self.machine.walk_caches[level - 1];
                let cache = &mut self.cores[core].walk_caches[table][level];
                if cache.bring_in(Geometry { entries: ways, ways }, index).0 {
                    break;
                }
            }
            entries.insert(0, ((level as u64 + 1) << [50, 56][table]) + 8 * index);
        }
        entries
    }

    fn use_line(&mut self, core: usize, line: u64, bytes: &HashSet<u64>, is_write: bool) {
        let others = (0..self.cores.len()).filter(|&other| other != core);
        let (hit, evicted) = self.cores[core].l1.bring_in(self.machine.l1d.geometry(), line);
        if let Some(evicted) = evicted
            && self.cores[core].l2.set_dirty(evicted, true).is_none()
        {
            self.write_back(evicted);
        }
        if !hit {
            let (misses, cycles) = self.fetch(core, line);
            for &counter in &[Counter::L1Misses, Counter::L2Misses, Counter::LlcMisses][..=misses] {
                self.counts[counter] += 1;
            }
            self.counts[Counter::StallCycles] += cycles - u64::from(self.machine.l1d.cycles);
            if let Some(written) = self.cores[core].lost.remove(&line) {
                self.counts[Counter::CoherenceMisses] += 1;
                self.counts[Counter::FalseSharingMisses] += u64::from(written.is_disjoint(bytes));
            }
            for other in others.clone() {
                let Core { l1, l2, .. } = &mut self.cores[other];
                if [l1, l2].map(|level| level.set_dirty(line, false)).contains(&Some(true)) {
                    self.write_back(line);
                }
            }
        }
        if is_write {
            self.cores[core].l1.set_dirty(line, true);
            for other in others {
                let Core { l1, l2, lost, .. } = &mut self.cores[other];
                if l1.remove(line) | l2.remove(line) {
                    lost.insert(line, HashSet::new());
                }
                lost.entry(line).and_modify(|written| written.extend(bytes));
            }
        }
    }

    /// How many levels missed, and the cycles.
    fn fetch(&mut self, core: usize, line: u64) -> (usize, u64) {
        let (hit, evicted) = self.cores[core].l2.bring_in(self.machine.l2.geometry(), line);
        evicted.into_iter().for_each(|evicted| self.write_back(evicted));
        if hit {
            return (0, self.machine.l2.cycles.into());
        }
        let (hit, evicted) = self.llc.bring_in(self.machine.llc.geometry(), line);
        evicted.into_iter().for_each(|evicted| self.write_back(evicted));
        if hit { (1, self.machine.llc.cycles.into()) } else { (2, self.use_memory(line, false)) }
    }

    fn write_back(&mut self, line: u64) {
        if self.llc.set_dirty(line, true).is_none() {
            let cycles = self.use_memory(line, true);
            self.counts[Counter::StallCycles] += cycles;
            self.counts[Counter::FeltCycles] += cycles;
        }
    }

    fn use_memory(&mut self, line: u64, is_write: bool) -> u64 {
        if !self.pages_in_order.contains(&(line / 64)) {
            self.pages_in_order.push(line / 64);
        }
        let mut place =
            4096 * self.pages_in_order.iter().position(|&page| page == line / 64).unwrap() as u64;
        for (index, tier) in self.machine.memory.iter().enumerate() {
            match tier.capacity.and_then(|capacity| place.checked_sub(capacity.as_u64())) {
                Some(beyond) => place = beyond,
                None => {
                    *self.counts.traffic(index, is_write) += 1;
                    return if is_write { tier.write_cycles } else { tier.read_cycles }.into();
                }
            }
        }
        unreachable!("the last tier has no end")
    }
}

fn random_machine(random: &mut StdRng) -> Specification {
    let mut shape = |most_sets: usize| {
        let ways = *[1, 2, 3, 8, 20].choose(random).unwrap();
        (ways * random.random_range(1..=most_sets), ways)
    };
    let mut text = String::new();
    for (name, sets, cycles) in [("l1d", 4, 4), ("l2", 7, 13), ("llc", 12, 41)] {
        let (lines, ways) = shape(sets);
        text +=
            &format!("{name} = {{ size = {}, ways = {ways}, cycles = {cycles} }}\n", lines * 64);
    }
    let [first, second, huge] = [shape(2), shape(4), shape(2)]
        .map(|(entries, ways)| format!("entries = {entries}, ways = {ways}"));
    let mut huge =
        || if random.random() { format!(", huge = {{ {huge} }}") } else { String::new() };
    text +=
        &format!("dtlb = {{ {first}{} }}\nstlb = {{ {second}, cycles = 7{} }}\n", huge(), huge());
    for key in ["virtual_machine", "huge_pages", "host_huge_pages"] {
        text += &format!("{key} = {}\n", random.random::<bool>());
    }
    let walk_caches = [(); 3].map(|()| random.random_range(0..3));
    text += &format!(
        "gigahertz = 1\ncores = {}\nwalk_caches = {walk_caches:?}\n",
        random.random_range(1..4)
    );
    text += "memory = [{ name = 'near', capacity = '40 KiB', read_cycles = 101, write_cycles = 3 },
                       { name = 'far', read_cycles = 307, write_cycles = 59 }]";
    Machine::from_toml("random", &text).unwrap().specification
}

#[test]
fn the_fast_hierarchy_counts_as_the_plain_one() {
    let (mut random, mut seen) = (StdRng::seed_from_u64(8), Counts::<u64>::default());
    for _ in 0..60 {
        let machine = random_machine(&mut random);
        let (mut fast, mut plain) = (Hierarchy::new(&machine), Reference::new(&machine));
        // Some of these share their hints.
        let place = |_| HEAP + (random.random_range(0..8) << random.random_range(3..42));
        let bases: Vec<u64> = [0].into_iter().chain((0..40).map(place)).collect();
        for _ in 0..150 {
            let (thread, near) = (random.random_range(0..4), random.random_range(0..38));
            let access = |_| {
                let object =
                    random.random_bool(0.8).then(|| ObjectId(near + random.random_range(0..2)));
                let offset = random.random_range(0..10_000) >> random.random_range(0..12);
                Access::new(
                    object,
                    offset,
                    64 >> random.random_range(0..7),
                    random.random_bool(0.3),
                )
                .unwrap()
            };
            let accesses: Vec<Access> = (0..20).map(access).collect();
            let (mut attributed, before) = (0, fast.counts[Counter::L1Misses]);
            fast.run(thread, &accesses, &bases, |_, [l1, ..]| attributed += l1);
            for access in accesses {
                plain.touch(
                    thread,
                    bases[access.owner()] + access.offset(),
                    access.size(),
                    access.is_write(),
                );
            }
            assert_eq!(fast.counts, plain.counts, "{machine:?}");
            assert_eq!(before + attributed, fast.counts[Counter::L1Misses]);
        }
        seen.0.iter_mut().zip(fast.counts.0).for_each(|(total, count)| *total += count);
    }
    assert!(seen.0[..Counter::Traffic as usize + 4].iter().all(|&total| total > 100), "{seen:?}");
}

#[test]
fn a_walk_without_caches_has_the_textbook_references() {
    for (changes, references) in [("", 4), ("+huge", 3), ("+vm", 24), ("+vm+huge", 15)] {
        let mut machine = Machine::parse(&format!("generic{changes}")).unwrap().specification;
        machine.walk_caches = [0; 3];
        let mut hierarchy = Hierarchy::new(&machine);
        hierarchy.touch(0, HEAP, 8, false);
        assert_eq!(hierarchy.counts[Counter::WalkReferences], references);
    }
}

#[test]
fn a_second_sweep_misses_only_in_the_levels_that_it_outgrows() {
    let misses = |bytes: u64| {
        let mut hierarchy = Hierarchy::new(&Machine::generic().specification);
        hierarchy.touch(0, HEAP, bytes, false);
        hierarchy.touch(0, HEAP, bytes, false);
        <[u64; 5]>::try_from(&hierarchy.counts.0[..5]).unwrap()
    };
    assert_eq!(misses(32 << 10), [512, 512, 512, 8, 8]);
    assert_eq!(misses(36 << 10), [1152, 576, 576, 9, 9]);
    assert_eq!(misses(2 << 20), [65536, 65536, 32768, 1024, 512]);
}
