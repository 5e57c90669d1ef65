//! Finds the groups that pay: proposes many, tries each on simulated caches, and keeps those that
//! gain on data that they were not made from.

mod candidates;
mod census;
mod contexts;
mod growth;
mod judge;
mod kinds;
mod lifetimes;
mod plan;
mod tiers;

use anyhow::{Result, ensure};
use heapsmith_simulator::Machine;
use heapsmith_sites::AccessSample;
use heapsmith_trace::Trace;
use rayon::prelude::*;

use self::contexts::Contexts;
pub use self::judge::Figures;
use self::judge::{Judge, Verdict};
pub use self::kinds::{Judged, Kinds};
use self::plan::{Grouping, Shape};
use crate::{Design, Identity, Savings, Target};

/// Calls and accesses, of all trials of candidates by themselves.
const BUDGET: u64 = 1_500_000_000;
const LEAST_CANDIDATES: u64 = 8;
/// Of all cycles. Moving any object changes the conflicts in a cache by about half of this.
const LEAST_GAIN: f64 = 0.003;
/// The same if only the allocator's cycles are known.
const LEAST_GAIN_WITHOUT_ACCESSES: f64 = 0.02;
const MOST_MISS_RATIO: f64 = 1.002;
const MOST_MEMORY_RATIO: f64 = 1.08;

/// What to lay out for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LayoutOptions {
    /// The pipeline sets it from the requirements.
    pub(crate) target: Target,
    /// By default, marks if the target is not Linux or a trace is from the `llvm` tracer.
    pub identity: Option<Identity>,
    /// Whether to look for groups, beyond the `pools`. By default only for long-lived objects,
    /// since the simulated caches have not been shown to predict what groups gain.
    pub searches: Option<bool>,
    /// Whether to make [`Layout::unjudged`].
    pub is_for_real_runs: bool,
    /// Components that get a group whether it pays or not, as [`heapsmith_sites::Selector`]s.
    pub pools: Vec<String>,
    /// Fast memory to fill with the most used objects, in place of the search. Not for Linux.
    pub dram_bytes: Option<u64>,
    /// The caches to judge on.
    pub machine: Machine,
}

impl Default for LayoutOptions {
    fn default() -> Self {
        Self {
            target: Target::Linux,
            identity: None,
            searches: None,
            is_for_real_runs: false,
            pools: Vec::new(),
            dram_bytes: None,
            machine: Machine::generic(),
        }
    }
}

/// What a search for groups found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Layout {
    /// The plain design, with any groups.
    pub design: Design,
    /// The same without the groups that only the simulated caches speak for.
    pub unsimulated: Design,
    /// That with further groups, which only real runs can judge. Each has a name.
    pub unjudged: Vec<(&'static str, Design)>,
    /// What was asked for.
    pub options: LayoutOptions,
    /// How many layouts it replayed.
    pub tried: usize,
    /// Simulated on the held-out data, without the groups.
    pub plain: Figures,
    /// And with them.
    pub grouped: Figures,
    /// If not, their TLB misses and stalls are good only for choosing among layouts, and not to be shown.
    pub saw_every_access: bool,
    /// For each pool, the share of its component's allocations that the allocator can recognise.
    pub pool_coverage: Vec<f64>,
    /// Whether any stack had a call that the allocator can recognise.
    pub knows_callers: bool,
}

/// A trace, and the use that is made of it.
struct Input<'a> {
    trace: &'a Trace,
    sample: AccessSample,
    is_held_out: bool,
    /// Every third window is held out, since no other trace has accesses to judge by.
    is_split: bool,
}

impl Input<'_> {
    fn holds_out(&self, window: u32) -> bool {
        self.is_held_out || (self.is_split && window % 3 == 2)
    }
}

pub(crate) fn has_accesses(trace: &Trace) -> bool {
    trace.summary().accesses > 0
}

/// The groups so far.
struct Chosen {
    groupings: Vec<Grouping>,
    verdict: Verdict,
    tried: usize,
    saw_every_access: bool,
}

impl Chosen {
    fn keep(&mut self, mut grouping: Grouping, verdict: Verdict) {
        let (before, after) = (self.verdict.held_out, verdict.held_out);
        grouping.saves = Savings {
            l1d_misses: (before.l1d_misses - after.l1d_misses) as i64,
            dtlb_misses: self
                .saw_every_access
                .then_some((before.dtlb_misses - after.dtlb_misses) as i64),
            peak_bytes: (before.peak_bytes - after.peak_bytes) as i64,
        };
        self.groupings.push(grouping);
        self.verdict = verdict;
    }

    fn judge_with(&self, judge: &Judge, grouping: &Grouping) -> Result<Verdict> {
        judge.verdict(&[&self.groupings[..], std::slice::from_ref(grouping)].concat())
    }

    /// Each candidate is tried by itself, and those that gain are then added, the best first.
    fn search(
        &mut self,
        judge: &Judge,
        candidates: Vec<Grouping>,
        progress: &dyn Fn(f64),
    ) -> Result<()> {
        let (start, mut promising) = (self.verdict.clone(), Vec::new());
        let mut candidates: Vec<Grouping> =
            candidates.into_iter().filter_map(|one| one.without(&self.groupings)).collect();
        candidates.truncate((BUDGET / judge.work()).max(LEAST_CANDIDATES) as usize);
        for some in candidates.chunks(2 * rayon::current_num_threads()) {
            progress(0.7 * self.tried as f64 / candidates.len() as f64);
            let verdicts: Result<Vec<Verdict>> =
                some.par_iter().map(|one| self.judge_with(judge, one)).collect();
            let gains =
                verdicts?.into_iter().map(|verdict| gain(judge.plain(), &start, &start, &verdict));
            promising.extend(some.iter().zip(gains).filter_map(|(one, gain)| Some((one, gain?))));
            self.tried += some.len();
        }
        promising.sort_by(|one, other| other.1.total_cmp(&one.1));
        for (done, (candidate, _)) in promising.iter().enumerate() {
            progress(0.7 + 0.3 * done as f64 / promising.len() as f64);
            let Some(candidate) = (*candidate).clone().without(&self.groupings) else { continue };
            let verdict = self.judge_with(judge, &candidate)?;
            self.tried += 1;
            if gain(judge.plain(), &start, &self.verdict, &verdict).is_some() {
                self.keep(candidate, verdict);
            }
        }
        Ok(())
    }
}

/// The share of all cycles that a step saves where it was learnt, if it also pays on the held-out
/// data. Memory is priced as the design's goal says.
fn gain(design: &Design, start: &Verdict, before: &Verdict, after: &Verdict) -> Option<f64> {
    let gain_in = |part: fn(&Verdict) -> Figures| {
        let (start, before, after) = (part(start), part(before), part(after));
        let memory_price = design.goal.cost_in_replay(0.0, 1.0) * start.allocator_cycles;
        let saved = before.cycles() - after.cycles()
            + memory_price * (before.peak_bytes / after.peak_bytes).ln();
        let least = if start.accesses > 0.0 { LEAST_GAIN } else { LEAST_GAIN_WITHOUT_ACCESSES };
        let is_allowed = after.l1d_misses <= MOST_MISS_RATIO * before.l1d_misses
            && after.peak_bytes <= MOST_MEMORY_RATIO * start.peak_bytes
            && (design.max_heap_bytes == 0 || after.peak_bytes <= design.max_heap_bytes as f64);
        Some(saved / start.cycles()).filter(|&gain| is_allowed && gain >= least)
    };
    gain_in(|verdict| verdict.held_out).and(gain_in(|verdict| verdict.learning))
}

impl Layout {
    /// Adds groups to a design that has none. It compiles with `$HOSTCC` or `cc`, and for return
    /// addresses reads the traced binaries. `progress` hears the share done.
    pub(crate) fn search(
        plain: &Design,
        traces: &[Trace],
        held_out: &[Trace],
        options: &LayoutOptions,
        progress: &dyn Fn(f64),
    ) -> Result<Self> {
        plain.check()?;
        ensure!(plain.groups.is_empty(), "the design has groups already");
        let is_split = !held_out.iter().any(has_accesses);
        let judges =
            held_out.iter().filter(|trace| has_accesses(trace) || !traces.iter().any(has_accesses));
        let inputs: Vec<Input> = (traces.iter().map(|trace| (trace, false)))
            .chain(judges.map(|trace| (trace, true)))
            .map(|(trace, is_held_out)| {
                Ok(Input { trace, sample: AccessSample::of(trace)?, is_held_out, is_split })
            })
            .collect::<Result<_>>()?;
        let contexts = Contexts::choose(plain, &inputs, options)?;
        let judge = Judge::new(plain, &inputs, &contexts, options)?;

        let start = judge.verdict(&[])?;
        let saw_every_access =
            traces.iter().any(has_accesses) && inputs.iter().all(|input| input.sample.is_whole());
        let mut chosen =
            Chosen { groupings: Vec::new(), verdict: start.clone(), tried: 0, saw_every_access };
        for (pool, selector) in options.pools.iter().enumerate() {
            let members = contexts.matching(|context| context.pool == Some(pool));
            let grouping = Grouping::new(format!("pool for {selector}"), members, Shape::Own);
            if !grouping.members.is_empty() {
                chosen.keep(grouping.clone(), chosen.judge_with(&judge, &grouping)?);
            }
        }
        if options.searches != Some(false) && options.target.is_hosted() {
            lifetimes::separate(&mut chosen, &judge, &contexts)?;
        }
        let with = |more: Vec<Grouping>| {
            let more = more.into_iter().filter_map(|it| it.without(&chosen.groupings));
            let all: Vec<Grouping> = chosen.groupings.iter().cloned().chain(more).collect();
            plan::design(plain, &contexts, &all)
        };
        let unjudged = options.is_for_real_runs.then(|| {
            vec![
                ("spans for each busy site", with(candidates::busy_sites(&contexts))),
                ("room to grow", with(growth::candidates(&contexts))),
                (
                    "long-lived objects in birth order",
                    with(vec![lifetimes::in_birth_order(plain, &contexts)]),
                ),
            ]
        });
        let unsimulated = plan::design(plain, &contexts, &chosen.groupings);
        if let Some(dram_bytes) = options.dram_bytes {
            tiers::fill(&mut chosen, &judge, &contexts, dram_bytes)?;
        } else if options.searches == Some(true) {
            let candidates =
                candidates::propose(plain, &contexts, &inputs, &start, options.target)?;
            chosen.search(&judge, candidates, progress)?;
        }
        let mut design = plan::design(plain, &contexts, &chosen.groupings);
        design.dram_bytes = options.dram_bytes.unwrap_or(0).min(i64::MAX as u64);
        Ok(Self {
            design,
            unsimulated,
            unjudged: unjudged.unwrap_or_default(),
            options: options.clone(),
            tried: chosen.tried,
            plain: start.held_out,
            grouped: chosen.verdict.held_out,
            saw_every_access,
            pool_coverage: contexts.pool_coverage.clone(),
            knows_callers: contexts.knows_callers,
        })
    }
}

impl LayoutOptions {
    /// Whether the user has asked for groups of any kind.
    pub(crate) fn wants_groups(&self) -> bool {
        self.searches == Some(true) || !self.pools.is_empty() || self.dram_bytes.is_some()
    }

    /// Fails if they cannot be met with these traces. It is quick, so it can come before a search.
    pub(crate) fn check(&self, traces: &[Trace]) -> Result<()> {
        let is_hosted = self.target.is_hosted();
        ensure!(
            is_hosted || self.identity != Some(Identity::Addresses),
            "only --target linux and elf-loader can tell callers by their addresses"
        );
        ensure!(
            self.dram_bytes.is_none() || !is_hosted,
            "--dram is for an allocator that is given its memory: add --target freestanding or unikraft"
        );
        ensure!(self.dram_bytes.is_none_or(|bytes| bytes >= 4096), "--dram must be at least 4 KiB");
        ensure!(
            self.dram_bytes.is_none() || traces.iter().any(has_accesses),
            "--dram places objects by their accesses, and no trace has any; record with --accesses"
        );
        self.pools.iter().try_for_each(|pool| pool.parse::<heapsmith_sites::Selector>().map(drop))
    }
}
