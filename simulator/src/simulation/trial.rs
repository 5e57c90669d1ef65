//! A machine's caches alone, for a search that tries many layouts on the same accesses.

use heapsmith_trace::{Access, ObjectId};

use crate::Machine;
use crate::memory::{Counter, HEAP, Hierarchy};

/// Less than a comparison takes, since a search makes many trials.
const BYTES_WARMED_AT_BIRTH: u64 = 16 << 10;

/// What some accesses cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stalls {
    /// In the first-level data cache.
    pub l1d_misses: u64,
    /// In the first-level data TLB.
    pub dtlb_misses: u64,
    /// Beyond those of a first-level hit, for all caches and TLBs, less what the core hides.
    pub cycles: u64,
}

/// One layout on one machine.
pub struct Trial {
    hierarchy: Hierarchy,
    /// By [`Access::owner`].
    bases: Vec<u64>,
}

impl Trial {
    /// The layout, not the machine, says what lies on huge pages.
    pub fn new(machine: &Machine) -> Self {
        let mut specification = machine.specification.clone();
        specification.huge_pages = true;
        Self { hierarchy: Hierarchy::new(&specification), bases: vec![0] }
    }

    /// Puts an object at an address below 2^48.
    pub fn place(&mut self, object: ObjectId, address: u64, is_on_huge_page: bool) {
        let owner = object.0 as usize + 1;
        self.bases.resize(self.bases.len().max(owner + 1), 0);
        self.bases[owner] = if is_on_huge_page { address | HEAP } else { address };
    }

    /// For an object that was placed while accesses were left out: takes it to have been used.
    pub fn warm(&mut self, thread: u32, object: ObjectId, bytes: u64) {
        let address = self.bases[object.0 as usize + 1];
        self.hierarchy.warm(thread, address, bytes.min(BYTES_WARMED_AT_BIRTH));
    }

    /// Makes a thread's accesses. `missed` hears the [`Access::owner`] of each first-level miss.
    pub fn run(
        &mut self,
        thread: u32,
        accesses: &[Access],
        mut missed: impl FnMut(usize),
    ) -> Stalls {
        let watched = [Counter::L1Misses, Counter::DtlbMisses, self.hierarchy.stall_counter()];
        let before = watched.map(|counter| self.hierarchy.counts[counter]);
        self.hierarchy.run(thread, accesses, &self.bases, |owner, [l1d_misses, ..]| {
            (0..l1d_misses).for_each(|_| missed(owner));
        });
        let [l1d_misses, dtlb_misses, cycles] =
            [0, 1, 2].map(|index| self.hierarchy.counts[watched[index]] - before[index]);
        Stalls { l1d_misses, dtlb_misses, cycles }
    }
}
