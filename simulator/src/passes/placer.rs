//! One allocator in the first pass, with its simulation on each machine.

use heapsmith_models::{Allocator, Footprint, Stop};
use heapsmith_trace::Summary;

use crate::native::resident_noise;
use crate::passes::batches::Batch;
use crate::results::lower_bound::LowerBounds;
use crate::results::{add_sample, fragmentation};
use crate::simulation::{Feed, Journal, Simulation, Step};
use crate::{AllocatorResult, Basis, Contender, Failure};

pub(crate) struct Placer<'a> {
    /// A model runs once for each machine, since it can make more accesses in a batch than could be
    /// kept. Real code runs once, and the machines go through its journal.
    instances: Vec<Box<dyn Allocator>>,
    journal: Journal,
    simulations: Vec<Simulation<'a>>,
    alignment: u64,
    runs_real_code: bool,
    /// The footprint, summed over each nanosecond that it has got through.
    byte_nanoseconds: f64,
    nanoseconds: u64,
    result: AllocatorResult,
}

impl<'a> Placer<'a> {
    /// Without simulations, only addresses are worked out.
    pub fn new(
        contender: &Contender,
        code_bytes: Option<u64>,
        instances: Vec<Box<dyn Allocator>>,
        simulations: Vec<Simulation<'a>>,
    ) -> Self {
        let assembly = contender.assembly();
        let result = AllocatorResult {
            allocator: contender.name().to_owned(),
            basis: contender.basis(),
            is_current: false,
            failure: None,
            peak_footprint_bytes: 0,
            mean_footprint_bytes: 0,
            final_footprint_bytes: 0,
            footprint_noise_bytes: 0,
            component_peak_bytes: Vec::new(),
            reach_bytes: None,
            page_faults: None,
            lower_bound_bytes: 0,
            serves_mappings: instances[0].serves_mappings(),
            unserved_mapping_bytes: 0,
            peak_requested_bytes: 0,
            smallest_heap_bytes: None,
            completes_at_max_heap: None,
            start_up_ns: None,
            start_up_spread: None,
            start_up_by_heap: Vec::new(),
            code_bytes,
            frees: assembly
                .is_none_or(|assembly| assembly.specs.iter().all(|spec| spec.info().frees)),
            fragmentation: None,
            heap_map: None,
            latency_ns: None,
            misses: None,
            footprint: Vec::new(),
            machines: Vec::new(),
        };
        let alignment = assembly.map_or(16, |assembly| assembly.alignment());
        Self {
            instances,
            journal: Journal::default(),
            simulations,
            alignment,
            runs_real_code: contender.runs_real_code(),
            byte_nanoseconds: 0.0,
            nanoseconds: 0,
            result,
        }
    }

    pub fn take(&mut self, step: Step, calls_per_sample: u64) {
        let batch = step.calls;
        if self.result.failure.is_some() {
            return;
        }
        match self.serve(step) {
            Ok(more) => self.byte_nanoseconds += more,
            Err(stop) => return self.result.failure = Some(Failure::new(batch.start, stop)),
        }
        self.nanoseconds = batch.nanoseconds;
        if batch.calls().is_empty() {
            return;
        }
        let allocator = &mut self.instances[0];
        add_sample(
            &mut self.result.footprint,
            batch.end(),
            allocator.footprint().bytes,
            calls_per_sample,
        );
    }

    /// For just after the batch with which live bytes peak.
    pub fn measure_fragmentation(&mut self, batch: &Batch) {
        if self.result.failure.is_some() {
            return;
        }
        let allocator = &mut self.instances[0];
        let mut blocks = Vec::with_capacity(allocator.live_blocks().count());
        blocks.extend(allocator.live_blocks().map(|block| (block.start, block.bytes)));
        let mapped = if self.result.serves_mappings { batch.bounds.mapped_bytes } else { 0 };
        (self.result.fragmentation, self.result.heap_map) =
            fragmentation::measure(blocks, batch.live_bytes + mapped, |page| {
                allocator.holds_page(page)
            })
            .unzip();
    }

    fn serve(&mut self, step: Step) -> Result<f64, Stop> {
        let batch = step.calls;
        if self.simulations.iter().all(Simulation::is_idle) {
            return batch.serve(&mut *self.instances[0], None);
        }
        let simulations = self.simulations.iter_mut();
        if self.result.basis == Basis::Simulated {
            let outcomes = simulations.zip(&mut self.instances).map(|(simulation, model)| {
                batch.serve(&mut **model, Some(&mut Feed::start(simulation, step)))
            });
            return outcomes.reduce(Result::and).expect("there is a simulation");
        }
        self.journal.clear();
        let outcome = batch.serve(&mut *self.instances[0], Some(&mut self.journal));
        let backing = self.instances[0].backing();
        for simulation in simulations {
            simulation.ask_for_huge_pages(&backing.huge_pages);
            self.journal.replay(&mut Feed::start(simulation, step));
        }
        outcome
    }

    pub fn finish(self, summary: &Summary, bounds: &LowerBounds) -> AllocatorResult {
        let lower_bound_bytes = bounds.bytes(self.alignment, self.result.serves_mappings);
        let rise = bounds.bytes(self.alignment, true) - bounds.bytes(self.alignment, false);
        // A real allocator's pages can go to a mapping later. A model's heap is its own for good.
        let (served, unserved) = match (self.result.serves_mappings, self.result.basis) {
            (true, _) => (rise, 0),
            (false, Basis::Measured) => (0, rise),
            (false, Basis::Simulated) => (0, summary.peak_mapped_bytes),
        };
        let Footprint { bytes, peak_bytes: peak_footprint_bytes } = self.instances[0].footprint();
        let mean = match self.nanoseconds {
            0 => bytes,
            nanoseconds => (self.byte_nanoseconds / nanoseconds as f64).round() as u64,
        };
        let (mean_footprint_bytes, final_footprint_bytes) =
            self.instances[0].known_mean_and_final_bytes().unwrap_or((mean, bytes));
        AllocatorResult {
            mean_footprint_bytes,
            final_footprint_bytes,
            peak_requested_bytes: summary.peak_live_bytes + served,
            component_peak_bytes: self.instances[0]
                .footprints()
                .iter()
                .map(|part| part.peak_bytes)
                .collect(),
            reach_bytes: self.instances[0].reach_bytes(),
            page_faults: self.instances[0].page_faults(),
            lower_bound_bytes,
            unserved_mapping_bytes: unserved,
            peak_footprint_bytes,
            footprint_noise_bytes: if self.runs_real_code {
                resident_noise(peak_footprint_bytes)
            } else {
                0
            },
            machines: self
                .simulations
                .into_iter()
                .map(|simulation| simulation.finish(summary))
                .collect(),
            ..self.result
        }
    }
}
