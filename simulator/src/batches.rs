//! A trace's events as batches of allocator calls.

use heapsmith_models::{Call, CallKind};
use heapsmith_trace::{Error, Event, Events, Trace};

pub(crate) struct Batches<'a> {
    events: Events<'a>,
    calls: Vec<Call>,
    /// Calls in earlier batches.
    pub start: u64,
}

impl<'a> Batches<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        Self { events: trace.events(), calls: Vec::new(), start: 0 }
    }

    /// Moves on to the next batch, of at most `most` events. Returns false at the end.
    pub fn advance(&mut self, most: usize) -> Result<bool, Error> {
        self.start = self.end();
        self.calls.clear();
        let calls = &mut self.calls;
        Ok(self.events.read(
            most,
            #[inline(always)]
            |event| push_call(calls, event),
        )? > 0)
    }

    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    /// Calls up to the end of this batch.
    pub fn end(&self) -> u64 {
        self.start + self.calls.len() as u64
    }

    /// Requested bytes that are live at the end of this batch.
    pub fn live_bytes(&self) -> u64 {
        self.events.live_bytes()
    }
}

#[inline(always)]
fn push_call(calls: &mut Vec<Call>, event: Event) {
    calls.push(match event {
        Event::Allocate { object, request, .. } => {
            let kind = if request.zeroed { CallKind::Calloc } else { CallKind::Malloc };
            Call::new(kind, object.0, request.size).aligned(request.align_log2)
        }
        Event::Reallocate { object, size, .. } => Call::new(CallKind::Realloc, object.0, size),
        Event::Free { object, size, .. } => Call::new(CallKind::Free, object.0, size),
        _ => return,
    });
}
