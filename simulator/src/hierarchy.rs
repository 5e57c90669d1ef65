//! A machine's caches and TLBs, all indexed by virtual address.

use crate::Machine;
use crate::cache::Cache;
use crate::machine::{LINE_BYTES, PAGE_BYTES};

pub(crate) struct Hierarchy {
    machine: Machine,
    pub caches: [Cache; 3],
    pub tlbs: [Cache; 2],
}

impl Hierarchy {
    pub fn new(machine: &Machine) -> Self {
        Self {
            machine: machine.clone(),
            caches: machine.caches.map(Cache::new),
            tlbs: machine.tlbs.map(Cache::new),
        }
    }

    /// Touches each line of a range that is not empty, and returns the cycles that takes.
    #[inline]
    pub fn touch(&mut self, address: u64, bytes: u64) -> u64 {
        let (machine, mut cycles) = (&self.machine, 0);
        for line in address / LINE_BYTES..(address + bytes).div_ceil(LINE_BYTES) {
            let tlb =
                self.tlbs.iter_mut().position(|tlb| tlb.hits(line / (PAGE_BYTES / LINE_BYTES)));
            let cache = self.caches.iter_mut().position(|cache| cache.hits(line));
            cycles += tlb.map_or(machine.page_walk_cycles, |level| machine.tlbs[level].cycles);
            cycles += cache.map_or(machine.memory_cycles, |level| machine.caches[level].cycles);
        }
        cycles
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn misses_in_two_sweeps(bytes: u64) -> [u64; 5] {
        let mut hierarchy = Hierarchy::new(&Machine::generic());
        hierarchy.touch(0, bytes);
        hierarchy.touch(0, bytes);
        let ([l1, l2, l3], [tlb1, tlb2]) = (hierarchy.caches, hierarchy.tlbs);
        [l1, l2, l3, tlb1, tlb2].map(|level| level.misses)
    }

    #[test]
    fn a_second_sweep_misses_only_in_the_levels_that_it_outgrows() {
        assert_eq!(misses_in_two_sweeps(32 << 10), [512, 512, 512, 8, 8]);
        assert_eq!(misses_in_two_sweeps(36 << 10), [1152, 576, 576, 9, 9]);
        assert_eq!(misses_in_two_sweeps(2 << 20), [65536, 65536, 32768, 1024, 512]);
    }

    #[test]
    fn an_access_across_two_lines_pays_for_both() {
        let mut hierarchy = Hierarchy::new(&Machine::generic());
        assert_eq!(hierarchy.touch(60, 8), 35 + 2 * 240);
        assert_eq!(hierarchy.touch(60, 8), 2 * 4);
    }
}
