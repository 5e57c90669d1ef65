//! A trace's events as batches of allocator calls.

use heapsmith_models::{Allocator, Call, CallKind, MappingCall, Observer, Stop};
use heapsmith_trace::{Error, Event, Events, MappingId, Trace};

use crate::machine::PAGE_BYTES;
use crate::results::lower_bound::LowerBounds;

/// Small enough to stay in the second-level cache between decoding and placing.
pub(crate) const LARGEST_BATCH: u64 = 16_384;
const MOST_MAPPING_CALLS: usize = 1 << 14;

pub(crate) struct Batches<'a> {
    events: Events<'a>,
    calls: Vec<Call>,
    mappings: Mappings,
    /// Calls in earlier batches.
    pub start: u64,
    /// Up to the end of this batch.
    pub bounds: LowerBounds,
}

#[derive(Default)]
struct Mappings {
    /// Each with the number of the batch's calls that precede it.
    calls: Vec<(usize, MappingCall)>,
    /// By mapping: it only holds address space.
    is_reserved: Vec<bool>,
    largest_reserved: u64,
}

impl<'a> Batches<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        Self {
            events: trace.events().with_mappings(),
            calls: Vec::new(),
            mappings: Mappings::default(),
            start: 0,
            bounds: LowerBounds::default(),
        }
    }

    /// Moves on to the next batch, of at most `most` calls. Returns false at the end.
    pub fn advance(&mut self, most: usize) -> Result<bool, Error> {
        self.start = self.end();
        self.calls.clear();
        self.mappings.calls.clear();
        let mut events = 0;
        while self.calls.len() < most && self.mappings.calls.len() < MOST_MAPPING_CALLS {
            match self.read(most - self.calls.len())? {
                0 => break,
                more => events += more,
            }
        }
        Ok(events > 0)
    }

    fn read(&mut self, most_events: usize) -> Result<usize, Error> {
        let (calls, mappings, mut bounds) = (&mut self.calls, &mut self.mappings, self.bounds);
        let events = self.events.read(
            most_events,
            #[inline(always)]
            |event| match call_of(event, &mut bounds) {
                Some(call) => calls.push(call),
                None => bounds = mappings.add(event, calls.len(), bounds),
            },
        );
        self.bounds = bounds;
        events
    }

    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    /// Makes the batch's calls, with its mappings among them.
    pub fn serve(
        &self,
        allocator: &mut dyn Allocator,
        mut observer: Option<&mut dyn Observer>,
    ) -> Result<(), Stop> {
        let mappings = if allocator.serves_mappings() { &self.mappings.calls[..] } else { &[] };
        let stretches = mappings.iter().map(|&(end, mapping)| (end, Some(mapping)));
        let mut done = 0;
        for (end, mapping) in stretches.chain([(self.calls.len(), None)]) {
            let observer = observer.as_mut().map(|observer| &mut **observer as &mut dyn Observer);
            (allocator.serve(&self.calls[done..end], observer))
                .map_err(|stop| Stop { index: done + stop.index, ..stop })?;
            mapping
                .map_or(Ok(()), |mapping| allocator.serve_mapping(mapping))
                .map_err(|cause| Stop { index: end, cause })?;
            done = end;
        }
        Ok(())
    }

    pub fn largest_reservation_bytes(&self) -> u64 {
        self.mappings.largest_reserved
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
fn call_of(event: Event, bounds: &mut LowerBounds) -> Option<Call> {
    Some(match event {
        Event::Allocate { thread, object, request, stack, .. } => {
            bounds.add(request.size);
            let kind = if request.zeroed { CallKind::Calloc } else { CallKind::Malloc };
            Call::new(kind, object.0, request.size)
                .aligned(request.align_log2)
                .made_by(thread.0, stack.0)
        }
        Event::Reallocate { thread, object, old_size, size, stack, .. } => {
            bounds.remove(old_size);
            bounds.add(size);
            Call::new(CallKind::Realloc, object.0, size).made_by(thread.0, stack.0)
        }
        Event::Free { thread, object, size, .. } => {
            bounds.remove(size);
            Call::new(CallKind::Free, object.0, size).made_by(thread.0, 0)
        }
        _ => return None,
    })
}

impl Mappings {
    /// Takes and returns the bounds by value, so that they can stay in registers.
    #[cold]
    fn add(&mut self, event: Event, after_calls: usize, mut bounds: LowerBounds) -> LowerBounds {
        let (thread, mapping, old_bytes, bytes) = match event {
            Event::Map { thread, mapping, size, reserved, .. } => {
                *self.is_reserved(mapping) = reserved;
                self.largest_reserved = self.largest_reserved.max(if reserved { size } else { 0 });
                (thread, mapping, 0, size)
            }
            Event::Remap { thread, mapping, old_size, size, .. } => {
                (thread, mapping, old_size, size)
            }
            Event::Unmap { thread, mapping, size, .. } => (thread, mapping, size, 0),
            Event::Split { mapping, at, tail, .. } => {
                *self.is_reserved(tail) = *self.is_reserved(mapping);
                let at = at.next_multiple_of(PAGE_BYTES);
                self.calls.push((
                    after_calls,
                    MappingCall::Split { mapping: mapping.0, at, tail: tail.0 },
                ));
                return bounds;
            }
            _ => return bounds,
        };
        if !*self.is_reserved(mapping) {
            bounds.remap(old_bytes, bytes);
            let bytes = bytes.next_multiple_of(PAGE_BYTES);
            self.calls.push((
                after_calls,
                MappingCall::Resize { thread: thread.0, mapping: mapping.0, bytes },
            ));
        }
        bounds
    }

    fn is_reserved(&mut self, mapping: MappingId) -> &mut bool {
        self.is_reserved.resize(self.is_reserved.len().max(mapping.0 as usize + 1), false);
        &mut self.is_reserved[mapping.0 as usize]
    }
}
