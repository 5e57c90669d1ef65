//! One allocator on one machine: feeds the caches with the program's accesses, at the addresses
//! that the allocator chose, and with the allocator's own.

mod attribution;
mod call_costs;
mod feed;
mod journal;
mod tier_use;
pub(crate) mod trial;
mod walks;
mod watched;
mod windows;

use std::ops::Range;

use heapsmith_models::{Backing, CallKind};
use heapsmith_sites::Usage;
use heapsmith_trace::{Access, Summary};

use self::attribution::Attribution;
use self::call_costs::CallCosts;
pub(crate) use self::feed::{Feed, Step};
pub(crate) use self::journal::Journal;
use self::tier_use::TierUse;
use self::walks::Walks;
use self::watched::{WARM_UP, Watched};
use self::windows::Estimate;
use crate::machine::LINE_BYTES;
use crate::memory::{Counter, Counts, HEAP, Hierarchy};
use crate::{Machine, MachineResult, Misses, SamplingError, Traffic};

/// For an allocator that reports its own accesses.
struct Own {
    /// Sees those among the program's.
    everything: Watched,
    system_calls: u64,
    cycles_in_call: u64,
    costs: CallCosts,
    walks: Walks,
}

/// Each hierarchy that sees the program's accesses.
fn all_watched<'a>(
    program: &'a mut Watched,
    own: &'a mut Option<Own>,
) -> impl Iterator<Item = &'a mut Watched> {
    [program].into_iter().chain(own.as_mut().map(|own| &mut own.everything))
}

/// An address of the allocator's as the caches take it.
#[inline(always)]
fn marked(address: u64, huge_pages: &Option<Vec<Range<u64>>>) -> u64 {
    let may_be_huge = huge_pages
        .as_ref()
        .is_none_or(|ranges| ranges.iter().any(|range| range.contains(&address)));
    if may_be_huge { address | HEAP } else { address }
}

pub(crate) struct Simulation<'a> {
    machine: &'a Machine,
    /// Sees the program's accesses alone, so that models and real allocators compare fairly.
    program: Watched,
    own: Option<Own>,
    /// Absent if the trace has no accesses.
    attribution: Option<Attribution<'a>>,
    /// If only a part of the heap has huge pages, because the allocator asks for them.
    huge_pages: Option<Vec<Range<u64>>>,
    lacks_tier: bool,
    /// If there are accesses, and both the allocator and the machine have tiers.
    tier_use: Option<TierUse>,
    /// By [`Access::owner`].
    bases: Vec<u64>,
    warm_up_left: u64,
    /// For the objects that were born in the present gap.
    lines_warmed: u64,
}

impl<'a> Simulation<'a> {
    /// `usage` is that of a trace with accesses.
    pub fn new(
        machine: &'a Machine,
        backing: &Backing,
        reports_own: bool,
        usage: Option<&'a Usage>,
    ) -> Self {
        let mut specification = machine.specification.clone();
        let asks_for_huge_pages = !specification.huge_pages && !backing.huge_pages.is_empty();
        specification.huge_pages |= asks_for_huge_pages;
        let own = reports_own.then(|| Own {
            everything: Watched::new(&specification, backing),
            system_calls: 0,
            cycles_in_call: 0,
            costs: CallCosts::new(),
            walks: Walks::new(),
        });
        Self {
            machine,
            program: Watched::new(&specification, backing),
            lacks_tier: backing.tiers.iter().any(|&(_, tier)| tier >= specification.memory.len()),
            tier_use: (usage.is_some()
                && !backing.tiers.is_empty()
                && specification.memory.len() > 1)
                .then(|| TierUse::new(&backing.tiers, specification.memory.len())),
            huge_pages: asks_for_huge_pages.then(|| backing.huge_pages.clone()),
            own,
            attribution: usage.map(Attribution::new),
            bases: vec![0],
            warm_up_left: 0,
            lines_warmed: 0,
        }
    }

    /// What the largest of its tables takes.
    pub fn table_bytes(machine: &Machine, summary: &Summary) -> u64 {
        Hierarchy::table_bytes(&machine.specification, summary.skipped_accesses > 0)
    }

    /// For a real allocator, before each batch: the mappings for which it has asked for them so far.
    pub fn ask_for_huge_pages(&mut self, ranges: &[Range<u64>]) {
        if self.machine.specification.huge_pages {
            return;
        }
        if !ranges.is_empty() {
            all_watched(&mut self.program, &mut self.own)
                .for_each(|it| it.hierarchy.give_huge_pages());
        }
        self.huge_pages = Some(ranges.to_vec());
    }

    /// Whether neither the program nor the allocator has any accesses for it.
    pub fn is_idle(&self) -> bool {
        self.own.is_none() && self.attribution.is_none()
    }

    fn run(&mut self, thread: u32, skipped: u64, accesses: &[Access]) {
        let Some(attribution) = &mut self.attribution else { return };
        if skipped > 0 {
            attribution.close_window(self.program.windows.weight());
            self.tier_use
                .iter_mut()
                .for_each(|tiers| tiers.close_window(self.program.windows.weight()));
            (self.warm_up_left, self.lines_warmed) = (WARM_UP, 0);
        }
        let (warming, measured) = accesses.split_at(accesses.len().min(self.warm_up_left as usize));
        self.warm_up_left -= warming.len() as u64;
        self.tier_use.iter_mut().for_each(|tiers| tiers.count(measured, &self.bases));
        if !warming.is_empty() {
            for watched in all_watched(&mut self.program, &mut self.own) {
                watched.warm_up(thread, skipped, warming, &self.bases, self.warm_up_left == 0);
            }
        }
        self.program
            .measure(thread, measured, &self.bases, |owner, misses| attribution.add(owner, misses));
        if let Some(own) = &mut self.own {
            own.everything.measure(thread, measured, &self.bases, |_, _| ());
        }
    }

    /// The result lacks what depends on the allocator's footprint and latency.
    pub fn finish(self, summary: &Summary) -> MachineResult {
        let specification = &self.machine.specification;
        let has_accesses = self.attribution.is_some();
        let is_sampled = has_accesses && summary.skipped_accesses > 0;
        // These have no interval that was validated.
        let if_whole = |count: u64| (has_accesses && !is_sampled).then_some(count);
        let if_recorded = |count: u64| has_accesses.then_some(count);
        let sites =
            self.attribution.map(|sites| sites.finish(self.program.windows.weight(), is_sampled));
        let by_tier = self.tier_use.map(|tiers| tiers.finish(self.program.windows.weight()));
        let has_huge_pages = self.program.hierarchy.gives_huge_pages();
        let stalls = self.program.hierarchy.stall_counter();
        let Estimate { mut counts, errors } = self.program.estimate(summary);
        let (costs, gigahertz) = (self.own.as_ref().map(|own| &own.costs), specification.gigahertz);
        let latency = costs.and_then(|costs| costs.latency(gigahertz));
        let [malloc_ns, free_ns] =
            [CallKind::Malloc, CallKind::Free].map(|kind| costs?.of(kind, gigahertz));
        let unsimulated_steps = self.own.as_ref().map_or(0, |own| own.walks.unsimulated_steps);
        let system_calls = self.own.as_ref().map(|own| own.system_calls);
        let everything = self.own.map(|own| own.everything.estimate(summary).counts);
        let own = |counter: Counter| {
            everything.map(|all: Counts| all[counter].saturating_sub(counts[counter]))
        };
        let misses = Misses {
            l1d_misses: if_recorded(counts[Counter::L1Misses]),
            l2_misses: if_recorded(counts[Counter::L2Misses]),
            llc_misses: if_recorded(counts[Counter::LlcMisses]),
            dtlb_misses: if_recorded(counts[Counter::DtlbMisses]),
            page_walks: if_recorded(counts[Counter::Walks]),
            allocator_l1d_misses: own(Counter::L1Misses),
            allocator_dtlb_misses: own(Counter::DtlbMisses).filter(|_| !is_sampled),
        };
        let memory_traffic = (specification.memory.iter().enumerate())
            .map(|(index, tier)| {
                let [read_bytes, written_bytes] = [false, true].map(|is_write| {
                    if_whole(counts.traffic(index, is_write).saturating_mul(LINE_BYTES))
                });
                let heap_accesses = by_tier.as_ref().map(|accesses| accesses[index]);
                Traffic { tier: tier.name.clone(), read_bytes, written_bytes, heap_accesses }
            })
            .collect();
        MachineResult {
            machine: self.machine.name().to_owned(),
            misses,
            latency_ns: latency,
            malloc_ns,
            free_ns,
            unsimulated_steps,
            lacks_tier: self.lacks_tier,
            huge_pages: has_huge_pages,
            accesses: if_recorded(summary.accesses.saturating_add(summary.skipped_accesses)),
            walk_references: if_whole(counts[Counter::WalkReferences]),
            coherence_misses: if_recorded(counts[Counter::CoherenceMisses]),
            false_sharing_misses: if_recorded(counts[Counter::FalseSharingMisses]),
            memory_traffic,
            stall_cycles: if_recorded(counts[stalls]),
            page_faults: 0,
            system_calls,
            estimated_cycles: None,
            cycles_spread: None,
            run_time: None,
            sampling_error: errors.map(|errors| SamplingError {
                l1d_misses: errors[Counter::L1Misses],
                l2_misses: errors[Counter::L2Misses],
                llc_misses: errors[Counter::LlcMisses],
                dtlb_misses: errors[Counter::DtlbMisses],
                page_walks: errors[Counter::Walks],
            }),
            sites: sites.unwrap_or_default(),
        }
    }
}
