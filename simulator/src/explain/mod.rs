//! Why a heap is as large as it is at one moment, and what would make it smaller.
//!
//! One replay finds the moment. In a second, each allocator stops there, and its pages are accounted
//! for. Further replays try pools, and a heap that has only the live blocks.

mod pages;
mod patient;
mod remedies;
mod replay;
mod results;
mod worst;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use heapsmith_models::{Call, CallKind};
use heapsmith_sites::Usage;
use heapsmith_trace::{StackId, Trace, When};

use self::pages::Accounts;
use self::patient::{Heap, Patient};
pub use self::remedies::{Remedies, Remedy, RemedyKind};
use self::replay::{Log, Run, Share, run_until};
pub use self::results::{
    Dissection, Explanation, Instant, Parts, PinningSite, PinningSize, PinningStack,
};
use crate::contender::Implementation;
use crate::native::{Launcher, NativeAllocator};
use crate::results::fragmentation;
use crate::room::{Need, Turns, share_done};
use crate::{Contender, Failure, Progress};

/// So many of a pool's stacks are named.
const STACKS_SHOWN: usize = 5;
/// From this size, the recorder does not count the wholly unwritten parts of a block.
const HUGE_BYTES: u64 = 2 << 20;

/// What to find out about a trace.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Question {
    /// By default, the worst lasting waste.
    pub when: Option<When>,
    /// Whether to find what charts need too.
    pub draws: bool,
    /// Whether to replay changes that might help.
    pub tries_remedies: bool,
}

impl Default for Question {
    fn default() -> Self {
        Self { when: None, draws: false, tries_remedies: true }
    }
}

struct Inquiry<'a> {
    trace: &'a Trace,
    launcher: Launcher,
    turns: Turns<'a>,
    usage: Usage,
    progress: Progress<'a>,
}

/// Requested bytes and stacks.
type Survivors = Vec<(u64, StackId)>;

impl Question {
    /// Fails if it cannot be asked of this trace.
    pub fn check(self, trace: &Trace) -> Result<()> {
        trace.require_whole("an account of resident memory")?;
        self.when.map_or(Ok(()), |when| when.check(trace))?;
        ensure!(trace.summary().calls() > 0, "{} has no allocations", trace.path().display());
        Ok(())
    }

    /// Explains the first of the `contenders`, and sets the others beside it.
    pub fn answer(
        self,
        trace: &Trace,
        contenders: &[Contender],
        progress: Progress,
    ) -> Result<Explanation> {
        self.check(trace)?;
        if let Some(other) = contenders.iter().find(|it| !it.shows_its_pages()) {
            bail!(
                "{} does not show its pages; name a real allocator, lib:PATH or a model",
                other.name()
            );
        }
        let (launcher, turns, usage) =
            (Launcher::new()?, Turns::new(trace)?, Usage::of(trace, &[])?);
        let inquiry = Inquiry { trace, launcher, turns, usage, progress };
        let subject = &contenders[0];

        let is_logged = self.when.is_none() || self.draws;
        let log =
            is_logged.then(|| inquiry.log(subject, self.draws)).transpose()?.unwrap_or_default();
        let worst = worst::worst_lasting(&log.waste).map(|it| Duration::from_nanos(it.nanoseconds));
        let when = self.when.or(worst.map(When::Time)).unwrap_or(When::End);

        let (mut instant, mut survivors) = (Instant::default(), Survivors::new());
        let all = Vec::from_iter(contenders);
        let found = inquiry.replay(
            "explaining",
            &all,
            when,
            |_, _| (),
            |index, run| {
                if index == 0 {
                    instant = run.now;
                    survivors = run.patient.followed.live().map(|it| (it.size, it.stack)).collect();
                }
                inquiry.dissect(all[index], &mut run.patient, self.draws)
            },
        )?;
        let (mut dissections, mut failures) = (Vec::new(), Vec::new());
        for (contender, outcome) in contenders.iter().zip(found) {
            match outcome {
                Ok(dissection) => dissections.push(dissection),
                Err(failure) if dissections.is_empty() => return Err(gave_up(subject, &failure)),
                Err(failure) => failures.push((contender.name().to_owned(), failure)),
            }
        }
        let remedies =
            self.tries_remedies.then(|| inquiry.remedies(subject, &dissections, when, &survivors));
        Ok(Explanation {
            when: self.when,
            instant,
            unwritten_bytes: unwritten_bytes(trace, &survivors),
            huge_bytes: survivors.iter().map(|it| it.0).filter(|&it| it >= HUGE_BYTES).sum(),
            remedies: remedies.transpose()?,
            dissections,
            failures,
            history: log.history.unwrap_or_default(),
            usage: Arc::new(inquiry.usage),
        })
    }
}

fn unwritten_bytes(trace: &Trace, survivors: &Survivors) -> u64 {
    let of_block = |&(size, _): &(u64, StackId)| {
        let written = trace.summary().written_percent.get(&(1 << size.checked_ilog2()?))?;
        Some(size / 100 * u64::from(100u8.saturating_sub(*written)))
    };
    survivors.iter().filter_map(of_block).sum()
}

fn gave_up(contender: &Contender, Failure { call, reason, .. }: &Failure) -> anyhow::Error {
    anyhow::anyhow!("{} gave up at call {call}: {reason}", contender.name())
}

/// What is resident, and what a purge leaves.
fn weigh(heap: &mut Heap) -> Result<(u64, Option<(&'static str, u64)>)> {
    let purged = heap.purged()?.map(|copy| (copy.call, copy.footprint_bytes));
    Ok((heap.allocator().footprint().bytes, purged))
}

impl Inquiry<'_> {
    fn start(&self, contender: &Contender) -> Result<Run> {
        let heap = match &contender.implementation {
            Implementation::Native(library) => {
                let mut real =
                    NativeAllocator::new(&self.launcher, library, self.trace.summary(), None)?;
                real.expect_objects(self.turns.heap.objects);
                Heap::Real(real.into())
            }
            Implementation::Model(assembly) => Heap::Model(assembly.fitted(self.trace)?.build()),
            _ => unreachable!("it shows its pages"),
        };
        Ok(Run::new(Patient::new(heap)))
    }

    /// Replays each of the `contenders` until `when`. Both functions get its index and its run.
    fn replay<T>(
        &self,
        pass: &'static str,
        contenders: &[&Contender],
        when: When,
        prepare: impl Fn(usize, &mut Run),
        mut finish: impl FnMut(usize, &mut Run) -> Result<T>,
    ) -> Result<Vec<Result<T, Failure>>> {
        let heap = self.turns.heap;
        let need =
            |it: &Contender| if it.runs_real_code() { heap.real_allocator() } else { heap.model() };
        let needs: Vec<(&str, Need)> =
            contenders.iter().map(|it| (it.name(), need(it) + heap.explanation())).collect();
        self.turns.check(&needs)?;
        self.turns.take(&needs, |turn, watch| {
            let mut runs: Vec<Run> =
                turn.clone().map(|it| self.start(contenders[it])).collect::<Result<_>>()?;
            turn.clone().zip(&mut runs).for_each(|(index, run)| prepare(index, run));
            let report = |done| (self.progress)(pass, share_done(&turn, contenders.len(), done));
            run_until(self.trace, when, &mut runs, watch, &report)?;
            let finished = turn.zip(runs).map(|(index, mut run)| match run.failure.take() {
                Some(failure) => Ok(Err(failure)),
                None => finish(index, &mut run).map(Ok),
            });
            finished.collect()
        })
    }

    fn log(&self, subject: &Contender, draws: bool) -> Result<Log> {
        let prepare = |_, run: &mut Run| {
            run.log = Some(Log { history: draws.then(Vec::new), ..Log::default() })
        };
        let finish = |_, run: &mut Run| Ok(run.log.take().unwrap_or_default());
        let log = self.replay("following", &[subject], When::End, prepare, finish)?.remove(0);
        log.map_err(|failure| gave_up(subject, &failure))
    }

    fn dissect(
        &self,
        contender: &Contender,
        patient: &mut Patient,
        draws: bool,
    ) -> Result<Dissection> {
        let accounts = Accounts::of(patient)?;
        let (parts, (purge, purged_bytes)) = (accounts.parts, accounts.purged.unzip());
        let Patient { heap, followed } = patient;
        let charges = accounts.charge(followed);
        let draw = || {
            let blocks = followed.live().map(|it| (it.block.start, it.block.bytes)).collect();
            fragmentation::measure(blocks, parts.live_bytes, |page| {
                heap.allocator().holds_page(page)
            })
        };
        Ok(Dissection {
            allocator: contender.name().to_owned(),
            basis: contender.basis(),
            parts,
            purge,
            purged_bytes,
            sites: charges.sites(&self.usage),
            sizes: charges.sizes(),
            stacks: charges.stacks,
            heap_map: draws.then(draw).flatten().map(|(_, map)| map),
        })
    }

    fn remedies(
        &self,
        subject: &Contender,
        dissections: &[Dissection],
        when: When,
        survivors: &Survivors,
    ) -> Result<Remedies> {
        let own = &dissections[0];
        if !own.parts.is_wasteful() {
            return Ok(Remedies::default());
        }
        let as_it_is = |kind, it: &Dissection| {
            Remedy::new(kind, it, it.parts.resident_bytes).and_purged(it.purge.zip(it.purged_bytes))
        };
        let mut tried = Vec::from_iter(as_it_is(RemedyKind::Purge, own).skip(1));
        // A program cannot change from real code to a model.
        let others = dissections[1..].iter().filter(|other| other.basis == own.basis);
        tried.extend(others.flat_map(|other| as_it_is(RemedyKind::Allocator, other)));
        if own.parts.is_pinned() {
            tried.extend(self.pooled(subject, own, when)?);
        }
        tried.extend(
            self.moved(subject, survivors)?.map(|it| Remedy::new(RemedyKind::Move, own, it)),
        );
        Ok(Remedies::new(own.parts.resident_bytes, tried))
    }

    /// A pool is a second heap of the same allocator.
    fn pooled(&self, subject: &Contender, own: &Dissection, when: When) -> Result<Vec<Remedy>> {
        let pools = remedies::pools(&own.stacks, &self.usage);
        let prepare = |index: usize, run: &mut Run| {
            run.share = Some(Share::new(&pools[index / 2], index % 2 == 1))
        };
        let heaps = vec![subject; 2 * pools.len()];
        let weights =
            self.replay("pooling", &heaps, when, prepare, |_, run| weigh(&mut run.patient.heap))?;
        let mut tried = Vec::new();
        for (pool, halves) in pools.iter().zip(weights.chunks(2)) {
            let [Ok(rest), Ok(pooled)] = halves else { continue };
            let purged = rest.1.zip(pooled.1).map(|((call, one), (_, other))| (call, one + other));
            let stacks =
                pool.iter().take(STACKS_SHOWN).map(|&it| self.usage.shown_stack(it)).collect();
            let remedy = Remedy { stacks, ..Remedy::new(RemedyKind::Pool, own, rest.0 + pooled.0) };
            tried.extend(remedy.and_purged(purged));
        }
        Ok(tried)
    }

    /// What the survivors take in a heap that has seen nothing else.
    fn moved(&self, subject: &Contender, survivors: &Survivors) -> Result<Option<u64>> {
        let mut run = self.start(subject)?;
        let call = |(object, &(size, stack)): (u32, &(u64, StackId))| {
            Call::new(CallKind::Malloc, object, size).made_by(0, stack.0)
        };
        let is_served = run.serve(&Vec::from_iter((0..).zip(survivors).map(call))).is_ok();
        Ok(is_served.then(|| run.patient.heap.allocator().footprint().bytes))
    }
}
