//! Runs the passes of a comparison in order.

use std::io::Write;
use std::num::NonZero;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use heapsmith_choice::Spread;
use heapsmith_models::{Allocator, HEAP_BASE};
use heapsmith_sites::Usage;
use heapsmith_trace::Trace;
use rayon::prelude::*;

use crate::contender::Implementation;
use crate::contender::assembly::Assembly;
use crate::native::{Launcher, NativeAllocator};
use crate::passes::placement::place;
use crate::passes::placer::Placer;
use crate::passes::smallest_heap::{add_smallest_heaps, try_limit};
use crate::passes::{addresses, start_up, timing};
use crate::results::cycles::add_cycles;
use crate::results::run_time::add_run_times;
use crate::room::{HeapSize, Need, Turns, Watch, share_done};
use crate::simulation::Simulation;
use crate::{
    AccessTracer, AllocatorResult, Basis, Comparison, Contender, Explanation, Machine, Question,
    halo,
};

/// Hears the name of the current pass and the share of it that is done. It is never called while
/// a batch is being timed.
pub type Progress<'a> = &'a dyn Fn(&'static str, f64);

/// How to compare.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Whose caches and TLBs to simulate.
    pub machine: Machine,
    /// Further ones, simulated in the same pass.
    pub more_machines: Vec<Machine>,
    /// Lets real allocators report their own accesses too, as models do.
    pub allocator_tracer: Option<Arc<dyn AccessTracer>>,
    /// Timed replays of each real allocator.
    pub rounds: NonZero<usize>,
    /// Whether to make them. If not, real allocators get no latency and no estimated cycles.
    pub timing: bool,
    /// Whether to simulate the machines. If not, there are no misses, and models get no latency.
    pub caches: bool,
    /// Work out footprint and fragmentation only.
    pub placement_only: bool,
    /// Search for each model's smallest heap, which takes several more replays.
    pub smallest_heap: bool,
    /// Also explain the worst lasting waste, with all that charts need.
    pub explains: bool,
    /// A limit for the recommendation to keep to.
    pub max_heap_bytes: Option<u64>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            machine: Machine::generic(),
            more_machines: Vec::new(),
            allocator_tracer: None,
            rounds: const { NonZero::new(5).unwrap() },
            timing: true,
            caches: true,
            placement_only: false,
            smallest_heap: false,
            explains: false,
            max_heap_bytes: None,
        }
    }
}

impl Options {
    /// The cycle estimate decides which allocator is recommended, and is true only of a real core. So
    /// where these traces give one, this is the host. `notify` hears if that cannot be described.
    pub fn usual_machine(&self, traces: &[Trace], notify: &dyn Fn(&str)) -> Machine {
        let has_accesses = traces.iter().any(|trace| trace.summary().accesses > 0);
        if !(self.timing && !self.placement_only && has_accesses) {
            return Machine::generic();
        }
        Machine::parse("host").unwrap_or_else(|error| {
            notify(&format!("the estimate is for `generic`, which has no prefetcher: {error:#}"));
            Machine::generic()
        })
    }
}

/// Of the first that can be explained, beside the others.
fn explain(
    trace: &Trace,
    contenders: &[Contender],
    results: &[AllocatorResult],
    progress: Progress,
) -> Result<Option<Explanation>> {
    let sound = contenders
        .iter()
        .zip(results)
        .filter(|(it, result)| it.shows_its_pages() && result.failure.is_none());
    let sound = Vec::from_iter(sound.map(|(contender, _)| contender.clone()));
    let answer = || Question { draws: true, ..Question::default() }.answer(trace, &sound, progress);
    (!sound.is_empty()).then(answer).transpose()
}

/// Compares allocators on traces.
pub struct Comparer {
    options: Options,
    launcher: Launcher,
}

impl Comparer {
    /// Unpacks the replayer into memory.
    pub fn new(options: Options) -> Result<Self> {
        Ok(Self { options, launcher: Launcher::new()? })
    }

    /// Replays `trace` on every contender. One that runs out of memory or crashes is a result.
    pub fn compare(
        &self,
        trace: &Trace,
        contenders: &[Contender],
        progress: Progress,
    ) -> Result<Comparison> {
        let Options { machine, more_machines, placement_only, .. } = &self.options;
        if *placement_only || self.options.max_heap_bytes.is_some() {
            trace.require_whole("a footprint")?;
        }
        let simulates = self.options.caches && !placement_only;
        let machines: Vec<&Machine> =
            [machine].into_iter().chain(more_machines).filter(|_| simulates).collect();
        let with_accesses = simulates && trace.summary().accesses > 0;
        let turns = Turns::new(trace)?;
        let needs: Vec<(&str, Need)> = (contenders.iter())
            .map(|contender| (contender.name(), self.need(contender, trace, turns.heap, &machines)))
            .collect();
        turns.check(&needs)?;
        let usage = with_accesses.then(|| Usage::of(trace, &[])).transpose()?;
        let assemblies: Vec<Option<Assembly>> = (contenders.iter())
            .map(|contender| {
                contender.assembly().map(|assembly| assembly.fitted(trace)).transpose()
            })
            .collect::<Result<_>>()?;
        let parts = turns.take(&needs, |turn, watch| {
            let placers = (turn.clone())
                .map(|index| {
                    let (contender, assembly) = (&contenders[index], assemblies[index].as_ref());
                    self.placer(contender, assembly, trace, turns.heap, &machines, usage.as_ref())
                })
                .collect::<Result<_>>()?;
            let report = |done| progress("placing", share_done(&turn, contenders.len(), done));
            Ok(vec![place(trace, placers, with_accesses, turns.heap, watch, report)?])
        })?;
        let mut parts = parts.into_iter();
        let mut comparison = parts.next().context("there is no allocator to compare")?;
        comparison.results.extend(parts.flat_map(|part| part.results));
        comparison.max_heap_bytes = self.options.max_heap_bytes;
        let results = &mut comparison.results;
        if let Some(current) = contenders.iter().position(|it| it.ran_under(trace)) {
            results[current].is_current = true;
        }

        if self.options.smallest_heap && !comparison.is_of_window {
            add_smallest_heaps(trace, &turns, &assemblies, results, &|done| {
                progress("sizing", done)
            })?;
        }
        if let Some(limit) = self.options.max_heap_bytes {
            try_limit(trace, &turns, &assemblies, results, limit)?;
        }
        if !placement_only {
            results.par_iter_mut().zip(&assemblies).for_each(|(result, assembly)| {
                let Some(assembly) = assembly else { return };
                let start_ups =
                    start_up::HEAP_SIZES.map(|heap| start_up::simulate(assembly, machine, heap));
                (result.start_up_ns, result.start_up_by_heap) =
                    (start_ups[start_ups.len() - 1].ns, start_ups.into());
                result.start_up_spread = result.start_up_ns.map(Spread::exactly);
            });
        }
        if self.options.timing && !placement_only {
            self.add_timings(trace, &turns, contenders, results, progress)?;
        }
        let limit = turns.limit_of_replayers()?;
        for result in &mut *results {
            if let (Basis::Measured, Some(failure), Some(limit)) =
                (result.basis, &mut result.failure, &limit)
            {
                failure.reason += &format!("; its process was limited to {limit}");
            }
            add_cycles(result, &machines, trace.summary().calls());
        }
        add_run_times(results, &machines);
        if self.options.explains && !comparison.is_of_window && trace.summary().calls() > 0 {
            comparison.explanation = explain(trace, contenders, &comparison.results, progress)?;
        }
        Ok(comparison)
    }

    /// As [`compare`](Self::compare) for the first of `traces`, which are [one program's](Trace::with_workers).
    /// The others are replayed on the real allocators alone, with no caches. Returns the first too.
    pub fn compare_program(
        &self,
        traces: Vec<Trace>,
        contenders: &[Contender],
        progress: Progress,
    ) -> Result<(Trace, Comparison)> {
        let mut traces = traces.into_iter();
        let lead = traces.next().context("there is no trace to compare on")?;
        let mut comparison = self.compare(&lead, contenders, progress)?;
        let real: Vec<Contender> =
            contenders.iter().filter(|it| it.basis() == Basis::Measured).cloned().collect();
        let plain = Self::new(Options { caches: false, explains: false, ..self.options.clone() })?;
        for worker in traces.filter(|_| !real.is_empty()) {
            let found = plain.compare(&worker, &real, progress)?;
            comparison.workers.push((Arc::new(worker), found));
        }
        Ok((lead, comparison))
    }

    /// Writes the contender's address for every call, in Android's `record_allocs` format. `base`
    /// is where a model's heap is to start.
    pub fn write_addresses(
        &self,
        trace: &Trace,
        contender: &Contender,
        base: Option<u64>,
        mut out: impl Write,
    ) -> Result<()> {
        ensure!(
            base.is_none_or(|base| base.is_multiple_of(4096) && base < 1 << 63),
            "the base must be a multiple of 4096, and under 2^63"
        );
        let turns = Turns::new(trace)?;
        let needs = [(contender.name(), self.need(contender, trace, turns.heap, &[]))];
        turns.check(&needs)?;
        let mut allocator: Box<dyn Allocator> = match &contender.implementation {
            Implementation::Model(assembly) => assembly.fitted(trace)?.build(),
            _ if base.is_some() => {
                bail!("{} runs real code, whose heap cannot be moved", contender.name())
            }
            Implementation::Native(library) => {
                Box::new(NativeAllocator::new(&self.launcher, library, trace.summary(), None)?)
            }
            Implementation::Halo(training) => {
                halo::allocators(&self.launcher, training.as_deref(), trace, 1)?.remove(0)
            }
            Implementation::External(placement) => placement.allocators(trace, 1)?.remove(0),
        };
        let shift = base.map_or(0, |base| base.wrapping_sub(HEAP_BASE));
        let write = |_, watch: &mut Watch| {
            Ok(vec![addresses::write(trace, &mut *allocator, shift, &mut out, watch)?])
        };
        turns.take(&needs, write).map(drop).with_context(|| contender.name().to_owned())
    }

    /// The least that placing takes.
    fn need(
        &self,
        contender: &Contender,
        trace: &Trace,
        heap: HeapSize,
        machines: &[&Machine],
    ) -> Need {
        let summary = trace.summary();
        let is_traced = self.options.allocator_tracer.is_some() && !machines.is_empty();
        let instances = machines.len().max(1);
        let allocators = match contender.implementation {
            Implementation::Model(_) | Implementation::External(_) => heap.model().times(instances),
            Implementation::Native(_) => heap.real_allocator().times(1 + usize::from(is_traced)),
            Implementation::Halo(_) => (heap.model() + heap.real_allocator()).times(instances),
        };
        let caches = machines.iter().map(|machine| Simulation::table_bytes(machine, summary)).sum();
        allocators
            + heap.fragmentation()
            + heap.accesses().times(if summary.accesses > 0 { machines.len() } else { 0 })
            + Need { own: caches, children: 0 }
    }

    fn add_timings(
        &self,
        trace: &Trace,
        turns: &Turns,
        contenders: &[Contender],
        results: &mut [AllocatorResult],
        progress: Progress,
    ) -> Result<()> {
        let (libraries, results): (Vec<_>, Vec<_>) = (contenders.iter().zip(results))
            .filter_map(|(contender, result)| match &contender.implementation {
                Implementation::Native(library) if result.failure.is_none() => {
                    Some((library, result))
                }
                _ => None,
            })
            .unzip();
        if libraries.is_empty() || trace.summary().calls() == 0 {
            return Ok(());
        }
        let needs: Vec<(&str, Need)> = (results.iter())
            .map(|result| (&*result.allocator, turns.heap.replayer(result.peak_footprint_bytes)))
            .collect();
        let (rounds, report) = (self.options.rounds.get(), |done| progress("timing", done));
        let timings =
            timing::time(trace, &self.launcher, &libraries, turns, &needs, rounds, report)?;
        let start_ups = timing::time_start_ups(&self.launcher, &libraries)?;
        for ((result, timed), start_up) in results.into_iter().zip(timings).zip(start_ups) {
            (result.latency_ns, result.failure) = (timed.clone().ok(), timed.err());
            (result.start_up_ns, result.start_up_spread) = Some(start_up).unzip();
        }
        Ok(())
    }

    /// `assembly` is the contender's, fitted to the trace.
    fn placer<'a>(
        &self,
        contender: &Contender,
        assembly: Option<&Assembly>,
        trace: &Trace,
        heap: HeapSize,
        machines: &[&'a Machine],
        usage: Option<&'a Usage>,
    ) -> Result<Placer<'a>> {
        let tracer = self.options.allocator_tracer.as_deref().filter(|_| !machines.is_empty());
        let count = machines.len().max(1);
        let (instances, code_bytes): (Vec<Box<dyn Allocator>>, _) = match &contender.implementation
        {
            Implementation::Model(unfitted) => {
                let assembly = assembly.unwrap_or(unfitted);
                ((0..count).map(|_| assembly.build()).collect(), assembly.code_bytes())
            }
            Implementation::Native(library) => {
                let mut native =
                    NativeAllocator::new(&self.launcher, library, trace.summary(), tracer)?;
                native.expect_objects(heap.objects);
                let code_bytes = native.code_bytes();
                (vec![Box::new(native)], code_bytes)
            }
            Implementation::Halo(training) => {
                (halo::allocators(&self.launcher, training.as_deref(), trace, count)?, None)
            }
            Implementation::External(placement) => (placement.allocators(trace, count)?, None),
        };
        let reports_own =
            assembly.is_some() || tracer.is_some() && contender.basis() == Basis::Measured;
        let backing = instances[0].backing();
        let simulations =
            machines.iter().map(|machine| Simulation::new(machine, &backing, reports_own, usage));
        Ok(Placer::new(contender, code_bytes, instances, simulations.collect()))
    }
}
