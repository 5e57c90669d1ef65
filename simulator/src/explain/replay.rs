//! Takes allocators through a trace as far as one moment.

use anyhow::Result;
use heapsmith_models::{Call, CallKind, Cause, Stop, slot_of};
use heapsmith_trace::{StackId, Trace, When};
use rustc_hash::FxHashSet;

use super::pages::Accounts;
use super::patient::Patient;
use super::results::{Instant, Parts};
use crate::Failure;
use crate::passes::batches::{Batch, Batches, Interlude, LARGEST_BATCH};
use crate::passes::relay::relay;
use crate::room::Watch;

const POINTS_IN_HISTORY: u64 = 64;

/// What is noted of a whole run, as its time passes.
#[derive(Default)]
pub(super) struct Log {
    /// The bytes that are not live.
    pub waste: Vec<(Instant, u64)>,
    /// Absent unless it is wanted.
    pub history: Option<Vec<(Instant, Parts)>>,
}

/// Gives an allocator only some of the objects. Each stays where it was made.
pub(super) struct Share {
    stacks: FxHashSet<StackId>,
    /// Whether it gets the objects from those, or all others.
    is_pool: bool,
    is_own: Vec<bool>,
}

impl Share {
    pub fn new(stacks: &[StackId], is_pool: bool) -> Self {
        Self { stacks: stacks.iter().copied().collect(), is_pool, is_own: Vec::new() }
    }

    fn has(&mut self, call: &Call) -> bool {
        let is_own = slot_of(&mut self.is_own, call.object);
        if matches!(call.kind, CallKind::Malloc | CallKind::Calloc) {
            *is_own = self.stacks.contains(&StackId(call.site)) == self.is_pool;
        }
        *is_own
    }
}

pub(super) struct Run {
    pub patient: Patient,
    pub share: Option<Share>,
    pub log: Option<Log>,
    pub now: Instant,
    pub failure: Option<Failure>,
}

impl Run {
    pub fn new(patient: Patient) -> Self {
        Self { patient, share: None, log: None, now: Instant::default(), failure: None }
    }

    pub fn serve(&mut self, calls: &[Call]) -> Result<(), Stop> {
        let own = self
            .share
            .as_mut()
            .map(|it| Vec::from_iter(calls.iter().filter(|call| it.has(call)).copied()));
        let Patient { heap, followed } = &mut self.patient;
        heap.allocator().serve(own.as_deref().unwrap_or(calls), Some(followed))?;
        self.now.calls += calls.len() as u64;
        Ok(())
    }

    fn pass_time(&mut self, nanoseconds: u64, end_ns: u64) -> Result<(), Cause> {
        self.patient.heap.allocator().pass_time(nanoseconds)?;
        let point = |ns: u64| ns / end_ns.div_ceil(POINTS_IN_HISTORY).max(1);
        let is_due = nanoseconds == end_ns || point(nanoseconds) > point(self.now.nanoseconds);
        self.now.nanoseconds = nanoseconds;
        let Some(log) = &mut self.log else { return Ok(()) };
        let held = self.patient.heap.allocator().footprint().bytes;
        log.waste.push((self.now, held.saturating_sub(self.patient.followed.live_bytes)));
        if let Some(history) = log.history.as_mut().filter(|_| is_due) {
            let accounts = Accounts::of(&mut self.patient);
            history
                .push((self.now, accounts.map_err(|it| Cause::Failed(format!("{it:#}")))?.parts));
        }
        Ok(())
    }

    fn take(&mut self, batch: &Batch, until_ns: u64, end_ns: u64) -> Result<(), Stop> {
        for (calls, interlude) in batch.stretches() {
            if self.now.nanoseconds >= until_ns {
                break;
            }
            self.serve(calls)?;
            let outcome = match interlude {
                Some(Interlude::ThreadEnd(thread)) => {
                    self.patient.heap.allocator().end_thread(thread)
                }
                Some(Interlude::Time(_, nanoseconds)) => self.pass_time(nanoseconds, end_ns),
                // The program's own mappings are no part of its heap.
                Some(Interlude::Mapping(_)) | None => Ok(()),
            };
            outcome.map_err(|cause| Stop { index: 0, cause })?;
        }
        Ok(())
    }
}

/// A time is rounded up to the replay's next step. `progress` hears the share that is done.
pub(super) fn run_until(
    trace: &Trace,
    when: When,
    runs: &mut [Run],
    watch: &mut Watch,
    progress: &dyn Fn(f64),
) -> Result<()> {
    let until_ns = if let When::Time(time) = when { time.as_nanos() as u64 } else { u64::MAX };
    let (until_calls, mut batches) = (when.calls(trace), Batches::new(trace));
    let (all_calls, end_ns) = (until_calls.unwrap_or(trace.summary().calls()), batches.end_ns());
    let make = || {
        watch.look()?;
        progress(batches.batch.end() as f64 / all_calls.max(1) as f64);
        let most =
            until_calls.map_or(u64::MAX, |calls| calls - batches.batch.end()).min(LARGEST_BATCH);
        let goes_on = batches.batch.nanoseconds < until_ns && batches.advance(most as usize)?;
        Ok(goes_on.then(|| batches.batch.clone()))
    };
    relay(runs, make, |run, batch| {
        if run.failure.is_none()
            && let Err(stop) = run.take(batch, until_ns, end_ns)
        {
            run.failure = Some(Failure::new(run.now.calls, stop));
        }
    })
}
