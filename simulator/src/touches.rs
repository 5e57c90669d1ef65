//! Feeds caches and TLBs with an estimate of the program's accesses and a model's own.

use hdrhistogram::Histogram;
use heapsmith_models::{Block, Call, CallKind, Observer};

use crate::hierarchy::Hierarchy;
use crate::results::latency_histogram;
use crate::{Basis, Latency, Machine, Misses};

/// The estimate: a program writes this much of a new object, and reads its start to free it.
const BYTES_WRITTEN_AT_BIRTH: u64 = 256;
/// What a model's call costs apart from its memory accesses.
const CALL_CYCLES: u64 = 6;
const BYTES_COPIED_PER_CYCLE: u64 = 32;

pub(crate) struct Touches {
    /// Sees objects alone, so that models and real allocators compare fairly.
    objects: Hierarchy,
    model: Option<ModelCost>,
}

struct ModelCost {
    /// Sees objects and metadata.
    everything: Hierarchy,
    cycles_in_call: u64,
    total_cycles: u64,
    cycles_per_call: Histogram<u64>,
    gigahertz: f64,
}

impl Touches {
    pub fn new(machine: &Machine, basis: Basis) -> Self {
        let model = (basis == Basis::Simulated).then(|| ModelCost {
            everything: Hierarchy::new(machine),
            cycles_in_call: 0,
            total_cycles: 0,
            cycles_per_call: latency_histogram(),
            gigahertz: machine.gigahertz,
        });
        Self { objects: Hierarchy::new(machine), model }
    }

    pub fn misses(&self) -> Misses {
        let Hierarchy { caches: [l1, l2, l3], tlbs: [dtlb, stlb], .. } = &self.objects;
        let everything = self.model.as_ref().map(|model| &model.everything);
        Misses {
            l1d_misses: l1.misses,
            l2_misses: l2.misses,
            llc_misses: l3.misses,
            dtlb_misses: dtlb.misses,
            page_walks: stlb.misses,
            allocator_l1d_misses: everything
                .map(|all| all.caches[0].misses.saturating_sub(l1.misses)),
            allocator_dtlb_misses: everything
                .map(|all| all.tlbs[0].misses.saturating_sub(dtlb.misses)),
        }
    }

    /// For a model that has served a call.
    pub fn latency(&self) -> Option<Latency> {
        let model = self.model.as_ref().filter(|model| !model.cycles_per_call.is_empty())?;
        let mean = model.total_cycles as f64 / model.cycles_per_call.len() as f64 / model.gigahertz;
        Some(Latency::new(mean, &model.cycles_per_call, model.gigahertz))
    }

    fn touch_object(&mut self, block: Block, bytes: u64) {
        let bytes = bytes.min(block.end() - block.address).max(1);
        self.objects.touch(block.address, bytes);
        if let Some(model) = &mut self.model {
            model.everything.touch(block.address, bytes);
        }
    }
}

/// Bytes that the call clears or copies.
fn bulk_bytes(call: &Call, old: Option<Block>, new: Option<Block>) -> u64 {
    match (old, new) {
        (Some(old), Some(new)) if old.address != new.address => {
            call.size.min(old.end() - old.address)
        }
        _ if call.kind == CallKind::Calloc => call.size,
        _ => 0,
    }
}

impl Observer for Touches {
    fn metadata_read(&mut self, address: u64, bytes: u64) {
        if let Some(model) = &mut self.model {
            model.cycles_in_call += model.everything.touch(address, bytes);
        }
    }

    fn metadata_written(&mut self, address: u64, bytes: u64) {
        self.metadata_read(address, bytes);
    }

    fn served(&mut self, call: &Call, old: Option<Block>, new: Option<Block>) {
        if let Some(model) = &mut self.model {
            let cycles = CALL_CYCLES
                + std::mem::take(&mut model.cycles_in_call)
                + bulk_bytes(call, old, new) / BYTES_COPIED_PER_CYCLE;
            model.total_cycles = model.total_cycles.saturating_add(cycles);
            model.cycles_per_call.saturating_record(cycles);
        }
        if let Some(old) = old {
            self.touch_object(old, 1);
        }
        if let Some(new) = new {
            self.touch_object(new, call.size.min(BYTES_WRITTEN_AT_BIRTH));
        }
    }
}
