//! Replays a layout on the allocator's own code, and the sampled accesses at the addresses that it gives.

use anyhow::Result;
use heapsmith_simulator::{Machine, Trial};

use super::contexts::Contexts;
use super::plan::{self, Grouping};
use super::{Input, LayoutOptions};
use crate::replay::calls::Calls;
use crate::replay::estimator::Estimator;
use crate::replay::freestanding::FreestandingReplay;
use crate::replay::placements::Placements;
use crate::{Design, Target};

/// Rough costs of asking who calls: for any allocation, for one whose class has contexts, and for
/// each key that is compared.
const TEST_CYCLES: [f64; 3] = [1.0, 4.0, 2.0];

/// What a whole run takes. All are simulated, and scaled up from a sample.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Figures {
    /// All that the program made; 0 if the traces have none.
    pub accesses: f64,
    /// Those to objects that are not in fast memory, if there is any.
    pub slow_accesses: f64,
    /// In the first-level data cache.
    pub l1d_misses: f64,
    /// In the first-level data TLB.
    pub dtlb_misses: f64,
    /// For all caches and TLBs.
    pub stall_cycles: f64,
    /// With its page faults, and its tests for contexts.
    pub allocator_cycles: f64,
    /// Resident.
    pub peak_bytes: f64,
    /// Halfway between the mean and what is resident at the end, which a service would go on holding.
    pub held_bytes: f64,
}

impl Figures {
    /// With one for each access.
    pub fn cycles(&self) -> f64 {
        self.accesses + self.stall_cycles + self.allocator_cycles
    }

    /// Adds another trace's, whose accesses each stand for `scale`.
    fn add(&mut self, other: &Self, scale: f64) {
        self.accesses += scale * other.accesses;
        self.slow_accesses += scale * other.slow_accesses;
        self.l1d_misses += scale * other.l1d_misses;
        self.dtlb_misses += scale * other.dtlb_misses;
        self.stall_cycles += scale * other.stall_cycles;
        self.allocator_cycles += other.allocator_cycles;
        self.peak_bytes = self.peak_bytes.max(other.peak_bytes);
        self.held_bytes = self.held_bytes.max(other.held_bytes);
    }
}

#[derive(Clone, Default)]
pub(super) struct Verdict {
    pub learning: Figures,
    pub held_out: Figures,
    /// By context, in what is learnt from.
    pub l1d_misses: Vec<f64>,
}

pub(super) struct Judge<'a> {
    plain: &'a Design,
    inputs: &'a [Input<'a>],
    contexts: &'a Contexts,
    machine: &'a Machine,
    calls: Vec<Calls<'a>>,
    replayer: Replayer,
}

enum Replayer {
    /// It stands in for the freestanding allocator too, which has the same spans and lists.
    Linux(Estimator),
    Tiered {
        dram_bytes: u64,
    },
}

impl<'a> Judge<'a> {
    pub fn new(
        plain: &'a Design,
        inputs: &'a [Input],
        contexts: &'a Contexts,
        options: &'a LayoutOptions,
    ) -> Result<Self> {
        let calls = (inputs.iter().enumerate())
            .map(|(index, input)| {
                Calls::in_contexts(input.trace, Some(contexts.numbering(plain, index)))
            })
            .collect::<Result<_>>()?;
        let replayer = match options.dram_bytes {
            Some(dram_bytes) => Replayer::Tiered { dram_bytes },
            None => Replayer::Linux(Estimator::compile(plain, Target::Linux)?),
        };
        Ok(Self { plain, inputs, contexts, machine: &options.machine, calls, replayer })
    }

    pub fn plain(&self) -> &Design {
        self.plain
    }

    /// The calls and accesses of one verdict.
    pub fn work(&self) -> u64 {
        let work =
            |input: &Input| input.trace.summary().calls() + input.sample.access_count() as u64;
        self.inputs.iter().map(work).sum::<u64>().max(1)
    }

    /// For each context, its class and what finding that costs.
    fn classes(&self, design: &Design) -> Result<(Vec<u8>, Vec<f64>)> {
        let is_tiered = matches!(self.replayer, Replayer::Tiered { .. });
        let tree = if is_tiered { Target::Freestanding } else { Target::Linux }.tree(design)?;
        let [for_any, for_class, for_key] = TEST_CYCLES;
        let each = self.contexts.all[1..].iter().map(|context| {
            let (node, compared) = tree.walk(context.class, context.calls.iter());
            let is_asked = compared > 0 || node.group.is_some();
            (node.class, if is_asked { for_class + for_key * compared as f64 } else { 0.0 })
        });
        let for_any = if design.groups.is_empty() { 0.0 } else { for_any };
        Ok([(0, 0.0)]
            .into_iter()
            .chain(each)
            .map(|(class, cycles)| (class, cycles + for_any))
            .unzip())
    }

    pub fn verdict(&self, groupings: &[Grouping]) -> Result<Verdict> {
        let design = plan::design(self.plain, self.contexts, groupings);
        design.check()?;
        let (classes, test_cycles) = self.classes(&design)?;
        let mut verdict = Verdict { l1d_misses: vec![0.0; classes.len()], ..Verdict::default() };
        let is_tiered = matches!(self.replayer, Replayer::Tiered { .. });
        let has_own_judges = self.inputs.iter().any(|input| input.is_held_out);
        for (input, calls) in self.inputs.iter().zip(&self.calls) {
            let (placements, ns_per_call, peak_bytes) = match &self.replayer {
                Replayer::Linux(estimator) => {
                    let (placements, cost) = estimator.place(&design, calls, &classes)?;
                    (placements, cost.ns_per_call, cost.peak_bytes)
                }
                Replayer::Tiered { dram_bytes } => (
                    FreestandingReplay::compile(&design)?.place(calls, &classes, *dram_bytes)?,
                    0.0,
                    0,
                ),
            };
            let held =
                placements.mean_and_final_bytes.map_or(0, |(mean, last)| mean.midpoint(last));
            let mut parts = simulate(
                self.machine,
                is_tiered,
                input,
                placements,
                &test_cycles,
                &mut verdict.l1d_misses,
            )?;
            let all_accesses = parts[0].accesses + parts[1].accesses;
            let counts_for = [!input.is_held_out, input.is_held_out || !has_own_judges];
            for ((part, sum), counts) in
                parts.iter_mut().zip([&mut verdict.learning, &mut verdict.held_out]).zip(counts_for)
            {
                part.allocator_cycles +=
                    ns_per_call * input.trace.summary().calls() as f64 * self.machine.gigahertz();
                part.peak_bytes = part.peak_bytes.max(peak_bytes as f64);
                part.held_bytes = held as f64;
                if counts {
                    sum.add(part, all_accesses / part.accesses.max(1.0));
                }
            }
        }
        Ok(verdict)
    }
}

/// For the windows that are learnt from, and for those that are held out.
pub(super) fn simulate(
    machine: &Machine,
    is_tiered: bool,
    input: &Input,
    mut placements: Placements,
    test_cycles: &[f64],
    misses: &mut [f64],
) -> Result<[Figures; 2]> {
    let (mut trial, mut parts) = (Trial::new(machine), [Figures::default(); 2]);
    // By owner: its context, and whether it is in slow memory.
    let mut owners: Vec<(u8, bool)> = vec![(0, false)];
    let (mut calls, mut all_tests, mut peak_bytes) = (0, 0.0, 0);
    for run in input.sample.runs().iter().map(Some).chain([None]) {
        let until = run.map_or(u64::MAX, |run| run.calls);
        while let Some(placed) = placements.next_if(|next| calls + next.frees_before < until)? {
            calls += placed.frees_before + 1;
            all_tests += test_cycles[usize::from(placed.context)];
            peak_bytes = placed.footprint_bytes.max(peak_bytes);
            let Some(run) = run else { continue };
            let owner = placed.object.0 as usize + 1;
            owners.resize(owners.len().max(owner + 1), (0, false));
            owners[owner] = (placed.context, !placed.is_favoured);
            trial.place(placed.object, placed.address, placed.is_favoured && !is_tiered);
            if run.follows_gap {
                trial.warm(run.thread, placed.object, placed.usable_bytes);
            }
        }
        let Some(run) = run else { break };
        let (accesses, is_held_out) = (input.sample.accesses(run), input.holds_out(run.window));
        let learnt_weight = if is_held_out { 0.0 } else { run.weight };
        let stalls = trial.run(run.thread, accesses, |owner| {
            misses[usize::from(owners[owner].0)] += learnt_weight
        });
        let is_slow = |owner: usize| owners.get(owner).is_some_and(|&(_, is_slow)| is_slow);
        let slow = if is_tiered {
            accesses.iter().filter(|access| is_slow(access.owner())).count()
        } else {
            0
        };
        let seen = Figures {
            accesses: accesses.len() as f64,
            slow_accesses: slow as f64,
            l1d_misses: stalls.l1d_misses as f64,
            dtlb_misses: stalls.dtlb_misses as f64,
            stall_cycles: stalls.cycles as f64,
            ..Figures::default()
        };
        parts[usize::from(is_held_out)].add(&seen, run.weight);
    }
    Ok(parts.map(|part| Figures {
        allocator_cycles: all_tests,
        peak_bytes: peak_bytes as f64,
        ..part
    }))
}
