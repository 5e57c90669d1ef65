//! Follows an allocator through a batch of calls, and makes the program's accesses between them.

use heapsmith_models::{Block, Call, CallKind, Observer, slot_of};
use heapsmith_trace::{AccessBatch, Run, StackId};

use super::{Simulation, Watched, all_watched, marked};
use crate::machine::LINE_BYTES;
use crate::passes::batches::Batch;

/// In a gap between windows, a new object is taken to be used up to this size. Otherwise each would
/// seem to come from memory when a window first sees it.
const BYTES_WARMED_AT_BIRTH: u64 = 4 << 20;
/// What a model's call costs apart from its memory accesses.
const CALL_CYCLES: u64 = 6;
const BYTES_COPIED_PER_CYCLE: u64 = 32;

/// Some calls, with the runs of accesses from just before them on.
#[derive(Clone, Copy)]
pub(crate) struct Step<'a> {
    pub calls: &'a Batch,
    pub accesses: &'a AccessBatch,
    pub runs: &'a [Run],
}

pub(crate) struct Feed<'a, 'b> {
    simulation: &'a mut Simulation<'b>,
    /// With the runs that are left.
    step: Step<'a>,
    served: usize,
}

impl<'a, 'b> Feed<'a, 'b> {
    /// Makes the accesses that precede the first call.
    pub fn start(simulation: &'a mut Simulation<'b>, step: Step<'a>) -> Self {
        let mut feed = Self { simulation, step, served: 0 };
        feed.catch_up();
        feed
    }

    fn catch_up(&mut self) {
        let calls = self.step.calls.start + self.served as u64;
        while let Some((run, rest)) =
            self.step.runs.split_first().filter(|(run, _)| run.calls <= calls)
        {
            self.simulation.run(run.thread.0, run.skipped, self.step.accesses.accesses(run));
            self.step.runs = rest;
        }
    }

    /// Of the call that is being served.
    fn thread(&self) -> u32 {
        self.step.calls.calls().get(self.served).map_or(0, |call| call.thread)
    }

    fn touch_metadata(&mut self, address: u64, bytes: u64, is_write: bool) {
        let (thread, address) = (self.thread(), marked(address, &self.simulation.huge_pages));
        if let Some(own) = &mut self.simulation.own {
            own.cycles_in_call += own.everything.hierarchy.touch(thread, address, bytes, is_write);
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

impl Observer for Feed<'_, '_> {
    fn metadata_read(&mut self, address: u64, bytes: u64) {
        self.touch_metadata(address, bytes, false);
    }

    fn metadata_written(&mut self, address: u64, bytes: u64) {
        self.touch_metadata(address, bytes, true);
    }

    fn metadata_walked(&mut self, steps: u64, addresses: &mut dyn Iterator<Item = u64>) {
        let thread = self.thread();
        let Simulation { own: Some(own), huge_pages, .. } = self.simulation else { return };
        let read =
            |address| own.everything.hierarchy.touch(thread, marked(address, huge_pages), 8, false);
        own.cycles_in_call +=
            own.walks.charge(steps, |steps| addresses.take(steps).map(read).sum());
    }

    fn system_call(&mut self) {
        self.simulation.own.iter_mut().for_each(|own| own.system_calls += 1);
    }

    fn served(&mut self, call: &Call, old: Option<Block>, new: Option<Block>) {
        let Simulation { program, own, attribution, bases, huge_pages, lines_warmed, .. } =
            self.simulation;
        if let Some(own) = own {
            let cycles = CALL_CYCLES
                + std::mem::take(&mut own.cycles_in_call)
                + bulk_bytes(call, old, new) / BYTES_COPIED_PER_CYCLE;
            own.costs.add(call.kind, cycles);
            own.walks.note_call();
        }
        if let (Some(attribution), Some(new)) = (attribution, new) {
            let (owner, address) = (call.object + 1, marked(new.address, huge_pages));
            *slot_of(bases, owner) = address;
            attribution.place(owner, StackId(call.site));
            if let Some(run) = self.step.runs.first().filter(|run| run.skipped > 0) {
                // The gap's accesses cannot have touched more than a line each.
                let left = run.skipped.saturating_sub(*lines_warmed).saturating_mul(LINE_BYTES);
                let bytes = call.size.min(BYTES_WARMED_AT_BIRTH).min(left);
                let mut lines = 0;
                for Watched { hierarchy, .. } in all_watched(program, own) {
                    hierarchy.weigh(0.0);
                    lines = hierarchy.warm(call.thread, address, bytes);
                }
                *lines_warmed += lines;
            }
        }
        self.served += 1;
        self.catch_up();
    }
}
