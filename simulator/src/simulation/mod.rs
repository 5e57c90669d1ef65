//! One allocator on one machine: feeds the caches with the program's accesses, at the addresses
//! that the allocator chose, and with the allocator's own.

mod attribution;
mod call_costs;
mod feed;
mod journal;
mod tier_use;
pub(crate) mod trial;
mod walks;
mod windows;

use std::ops::Range;

use heapsmith_models::{Backing, CallKind};
use heapsmith_sites::Usage;
use heapsmith_trace::{Access, Summary};

use self::attribution::Attribution;
use self::call_costs::CallCosts;
pub(crate) use self::feed::{BYTES_WARMED_AT_BIRTH, Feed, Step};
pub(crate) use self::journal::Journal;
use self::tier_use::TierUse;
use self::walks::Walks;
use self::windows::{Estimate, Windows};
use crate::machine::{LINE_BYTES, Specification};
use crate::memory::{Counter, Counts, HEAP, Hierarchy};
use crate::{Machine, MachineResult, Misses, SamplingError, Traffic};

/// After a gap, this many accesses only bring the caches up to date.
const WARM_UP: u64 = 1 << 13;
/// The share by which a sampled count of L1 misses can be off even where all windows agree, since
/// the cache is not quite as it would have been. `docs/results/validation.md` has the cases.
const SAMPLING_BIAS: f64 = 0.02;

struct Watched {
    hierarchy: Hierarchy,
    windows: Windows,
}

impl Watched {
    fn new(machine: &Specification, backing: &Backing) -> Self {
        let mut hierarchy = Hierarchy::new(machine);
        hierarchy.pin(&backing.tiers);
        Self { hierarchy, windows: Windows::default() }
    }

    fn estimate(self, summary: &Summary) -> Estimate {
        let (counts, all) =
            (self.hierarchy.counts, summary.accesses.saturating_add(summary.skipped_accesses));
        if summary.skipped_accesses == 0 || summary.accesses == 0 {
            return Estimate::exact(counts);
        }
        if self.windows.all_measured() < summary.accesses / 4 {
            // Another tracer's windows are too short to warm up in, so nothing is certain.
            let scaled = Counts(
                counts.0.map(|count| (count as f64 * all as f64 / summary.accesses as f64) as u64),
            );
            return Estimate { counts: scaled, errors: Some(scaled) };
        }
        self.windows.finish(all)
    }
}

/// For an allocator that reports its own accesses.
struct Own {
    /// Sees those among the program's.
    everything: Watched,
    system_calls: u64,
    cycles_in_call: u64,
    costs: CallCosts,
    walks: Walks,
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
        }
    }

    /// The largest of its tables: a word for each line of the last-level cache.
    pub fn table_bytes(machine: &Machine) -> u64 {
        8 * machine.specification.llc.geometry().entries as u64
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
            self.warm_up_left = WARM_UP;
        }
        let (warming, measured) = accesses.split_at(accesses.len().min(self.warm_up_left as usize));
        self.warm_up_left -= warming.len() as u64;
        self.tier_use.iter_mut().for_each(|tiers| tiers.count(measured, &self.bases));
        let feed = |watched: &mut Watched, missed: &mut dyn FnMut(usize, [u64; 3])| {
            let Watched { hierarchy, windows } = watched;
            if !warming.is_empty() {
                hierarchy.run(thread, warming, &self.bases, |_, _| ());
                windows.pass_over(skipped.saturating_add(warming.len() as u64), &hierarchy.counts);
            }
            hierarchy.run(thread, measured, &self.bases, missed);
            windows.measure(measured.len() as u64, &hierarchy.counts);
        };
        feed(&mut self.program, &mut |owner, misses| attribution.add(owner, misses));
        self.own.iter_mut().for_each(|own| feed(&mut own.everything, &mut |_, _| ()));
    }

    /// The result lacks what depends on the allocator's footprint and latency.
    pub fn finish(self, summary: &Summary) -> MachineResult {
        let specification = &self.machine.specification;
        let has_accesses = self.attribution.is_some();
        let is_sampled = has_accesses && summary.skipped_accesses > 0;
        // The TLBs and outer caches remember more than a window holds, so they are stale after a gap.
        let if_whole = |count: u64| (has_accesses && !is_sampled).then_some(count);
        let if_recorded = |count: u64| has_accesses.then_some(count);
        let sites =
            self.attribution.map(|sites| sites.finish(self.program.windows.weight(), is_sampled));
        let by_tier = self.tier_use.map(|tiers| tiers.finish(self.program.windows.weight()));
        let hidden_cycles = self.program.hierarchy.hidden_cycles();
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
            l2_misses: if_whole(counts[Counter::L2Misses]),
            llc_misses: if_whole(counts[Counter::LlcMisses]),
            dtlb_misses: if_whole(counts[Counter::DtlbMisses]),
            page_walks: if_whole(counts[Counter::Walks]),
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
            huge_pages: specification.huge_pages || self.huge_pages.is_some(),
            accesses: if_recorded(summary.accesses.saturating_add(summary.skipped_accesses)),
            walk_references: if_whole(counts[Counter::WalkReferences]),
            coherence_misses: if_recorded(counts[Counter::CoherenceMisses]),
            false_sharing_misses: if_recorded(counts[Counter::FalseSharingMisses]),
            memory_traffic,
            stall_cycles: if_whole(counts[Counter::StallCycles].saturating_sub(hidden_cycles)),
            page_faults: 0,
            system_calls,
            estimated_cycles: None,
            cycles_spread: None,
            sampling_error: errors.map(|errors| {
                let bias = (SAMPLING_BIAS * counts[Counter::L1Misses] as f64) as u64;
                SamplingError { l1d_misses: errors[Counter::L1Misses].saturating_add(bias) }
            }),
            sites: sites.unwrap_or_default(),
        }
    }
}
