//! Streams a trace's accesses, alone or in their places among the events.

use crate::accesses::OUTSIDE_OBJECT;
use crate::container::ACCESSES;
use crate::ledger::Violation;
use crate::{Access, AccessBatch, Error, Event, Problem, Run, Trace};

/// One pass over a trace's accesses. It does not check them against their objects, as
/// [`Trace::verify`] does.
pub struct Accesses<'a> {
    trace: &'a Trace,
    chunk_offset: u64,
    next_chunk: u64,
    calls: u64,
    pub(crate) recorded: u64,
    pub(crate) skipped: u64,
}

impl<'a> Accesses<'a> {
    pub(crate) fn new(trace: &'a Trace, first_chunk: u64) -> Self {
        Self { trace, chunk_offset: 0, next_chunk: first_chunk, calls: 0, recorded: 0, skipped: 0 }
    }

    /// Fills `batch` with the next accesses. At the end, empties it and returns false.
    pub fn read(&mut self, batch: &mut AccessBatch) -> Result<bool, Error> {
        self.advance(batch).map_err(|problem| problem.in_file(self.trace.path()))
    }

    fn advance(&mut self, batch: &mut AccessBatch) -> Result<bool, Problem> {
        batch.clear();
        while let Some(chunk) = self.trace.chunk_at(self.next_chunk, |tag| tag == ACCESSES)? {
            self.chunk_offset = std::mem::replace(&mut self.next_chunk, chunk.end);
            if chunk.tag == ACCESSES {
                let checked = batch.decode(&chunk.payload).and_then(|()| self.count(batch));
                return checked.map(|()| true).map_err(|reason| self.damage(reason));
            }
        }
        let stated = self.trace.summary();
        if self.trace.is_finished()
            && (self.recorded != stated.accesses || self.skipped > stated.skipped_accesses)
        {
            return Err(self.damage("its accesses do not add up to its summary"));
        }
        Ok(false)
    }

    fn count(&mut self, batch: &AccessBatch) -> Result<(), Violation> {
        let summary = self.trace.summary();
        for run in batch.runs() {
            if !(self.calls..=summary.calls()).contains(&run.calls)
                || run.thread.0 >= summary.threads
            {
                return Err("accesses are out of order, or name a call or thread that is missing");
            }
            self.calls = run.calls;
            self.recorded += run.range.len() as u64;
            self.skipped = self.skipped.saturating_add(run.skipped);
        }
        Ok(())
    }

    fn damage(&self, reason: Violation) -> Problem {
        Problem::in_chunk(self.chunk_offset, reason)
    }
}

pub(crate) enum Step<'a> {
    Event(Event),
    Run(&'a Run, &'a [Access]),
}

/// Visits all events and accesses in their order, and checks each access against its object.
pub(crate) fn interleave(
    trace: &Trace,
    mut visit: impl FnMut(Step) -> Result<(), Error>,
) -> Result<(), Error> {
    const EVENTS_AT_A_TIME: u64 = 4096;
    let (mut events, mut accesses) = (trace.events().with_mappings().with_time(), trace.accesses());
    let (mut batch, mut pending) = (AccessBatch::default(), Vec::new());
    loop {
        let has_more = accesses.read(&mut batch)?;
        for run in batch.runs().iter().map(Some).chain((!has_more).then_some(None)) {
            let until = run.map_or(u64::MAX, |run| run.calls);
            while let most @ 1.. = (until - events.ledger().summary.calls()).min(EVENTS_AT_A_TIME)
                && events.read(most as usize, |event| pending.push(event))? > 0
            {
                pending.drain(..).try_for_each(|event| visit(Step::Event(event)))?;
            }
            let Some(run) = run else { return Ok(()) };
            if !batch.accesses(run).iter().all(|&access| events.ledger().holds(access)) {
                return Err(accesses.damage(OUTSIDE_OBJECT).in_file(trace.path()));
            }
            visit(Step::Run(run, batch.accesses(run)))?;
        }
    }
}
