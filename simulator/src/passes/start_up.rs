//! What it costs a model to set up its heap and serve one small object, on a machine just started.

use heapsmith_models::{Block, Call, CallKind, HEAP_BASE, Observer};
use rustc_hash::FxHashSet;

use crate::contender::assembly::Assembly;
use crate::memory::{HEAP, Hierarchy};
use crate::{Machine, StartUp};

pub(crate) const HEAP_SIZES: [u64; 3] = [2 << 20, 64 << 20, 1 << 30];

struct ColdMachine {
    hierarchy: Hierarchy,
    cycles: u64,
    page_bytes: u64,
    pages: FxHashSet<u64>,
}

impl ColdMachine {
    fn touch(&mut self, address: u64, bytes: u64, is_write: bool) {
        self.cycles += self.hierarchy.touch(0, address | HEAP, bytes, is_write);
        // Static data is loaded with the program.
        if address >= HEAP_BASE {
            self.pages
                .extend(address / self.page_bytes..(address + bytes).div_ceil(self.page_bytes));
        }
    }
}

impl Observer for ColdMachine {
    fn metadata_read(&mut self, address: u64, bytes: u64) {
        self.touch(address, bytes, false);
    }

    fn metadata_written(&mut self, address: u64, bytes: u64) {
        self.touch(address, bytes, true);
    }

    fn served(&mut self, _: &Call, _: Option<Block>, _: Option<Block>) {}
}

/// Each model of the assembly gets a heap of `heap_bytes`.
pub(crate) fn simulate(assembly: &Assembly, machine: &Machine, heap_bytes: u64) -> StartUp {
    let machine = &machine.specification;
    let (page_bytes, fault_cycles) = machine.first_touch();
    let cycles = assembly.specs.iter().map(|spec| {
        let mut cold = ColdMachine {
            hierarchy: Hierarchy::new(machine),
            cycles: 0,
            page_bytes,
            pages: FxHashSet::default(),
        };
        let mut model = spec.with_heap(heap_bytes).build();
        model.report_start_up(&mut cold);
        model.serve(&[Call::new(CallKind::Malloc, 0, 16)], Some(&mut cold)).ok()?;
        Some(cold.cycles + cold.pages.len() as u64 * fault_cycles)
    });
    let ns = cycles.sum::<Option<u64>>().map(|cycles| cycles as f64 / machine.gigahertz);
    StartUp { heap_bytes, ns }
}
