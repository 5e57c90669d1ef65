//! A trace's events as batches of allocator calls.

use heapsmith_models::{Allocator, Call, CallKind, MappingCall, Observer, Stop};
use heapsmith_trace::{Error, Event, MappingId, Trace};

use crate::machine::PAGE_BYTES;
use crate::native::{EncodedCall, Lanes};
use crate::passes::timeline::{Moment, Timeline};
use crate::results::lower_bound::LowerBounds;

/// Small enough to stay in the second-level cache between decoding and placing.
pub(crate) const LARGEST_BATCH: u64 = 16_384;
const MOST_INTERLUDES: usize = 1 << 14;

/// Some calls, and what happens among them.
#[derive(Clone, Default)]
pub(crate) struct Batch {
    calls: Vec<Call>,
    /// Each with the number of the batch's calls that precede it.
    interludes: Vec<(usize, Interlude)>,
    /// Calls in earlier batches.
    pub start: u64,
    /// Up to its end.
    pub bounds: LowerBounds,
    /// The time at its end.
    pub nanoseconds: u64,
    /// Requested bytes that are live at its end.
    pub live_bytes: u64,
}

pub(crate) struct Batches<'a> {
    events: Timeline<'a>,
    interludes: Interludes,
    /// The latest.
    pub batch: Batch,
}

/// What happens between calls.
#[derive(Clone, Copy)]
pub(crate) enum Interlude {
    Mapping(MappingCall),
    ThreadEnd(u32),
    /// From the first time to the second, in nanoseconds.
    Time(u64, u64),
}

#[derive(Default)]
struct Interludes {
    list: Vec<(usize, Interlude)>,
    now_ns: u64,
    /// By mapping: it only holds address space.
    is_reserved: Vec<bool>,
    largest_reserved: u64,
}

impl<'a> Batches<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        Self {
            events: Timeline::new(trace.events().with_mappings(), trace.summary()),
            interludes: Interludes::default(),
            batch: Batch::default(),
        }
    }

    /// Moves on to the next batch, of at most `most` calls. Returns false at the end.
    pub fn advance(&mut self, most: usize) -> Result<bool, Error> {
        self.batch.start = self.batch.end();
        self.batch.calls.clear();
        let mut events = 0;
        while self.batch.calls.len() < most && self.interludes.list.len() < MOST_INTERLUDES {
            match self.read(most - self.batch.calls.len())? {
                0 => break,
                more => events += more,
            }
        }
        self.batch.interludes = std::mem::take(&mut self.interludes.list);
        self.batch.nanoseconds = self.interludes.now_ns;
        self.batch.live_bytes = self.events.live_bytes();
        Ok(events > 0)
    }

    fn read(&mut self, most_events: usize) -> Result<usize, Error> {
        let (calls, interludes, mut bounds) =
            (&mut self.batch.calls, &mut self.interludes, self.batch.bounds);
        let events = self.events.read(
            most_events,
            #[inline(always)]
            |moment| match moment {
                Moment::Event(event) => match call_of(event, &mut bounds) {
                    Some(call) => calls.push(call),
                    None => bounds = interludes.add(event, calls.len(), bounds),
                },
                Moment::Time(now_ns) => interludes.reach(now_ns, calls.len()),
            },
        );
        self.batch.bounds = bounds;
        events
    }

    pub fn end_ns(&self) -> u64 {
        self.events.end_ns()
    }

    pub fn largest_reservation_bytes(&self) -> u64 {
        self.interludes.largest_reserved
    }
}

impl Batch {
    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    /// Makes the batch's calls, with all that happens among them. Returns the allocator's footprint,
    /// summed over each nanosecond that passes.
    pub fn serve(
        &self,
        allocator: &mut dyn Allocator,
        mut observer: Option<&mut dyn Observer>,
    ) -> Result<f64, Stop> {
        let serves_mappings = allocator.serves_mappings();
        let interludes = self.interludes.iter().filter(|(_, interlude)| {
            serves_mappings || !matches!(interlude, Interlude::Mapping(_))
        });
        let stretches = interludes.map(|&(end, interlude)| (end, Some(interlude)));
        let (mut done, mut byte_nanoseconds) = (0, 0.0);
        for (end, interlude) in stretches.chain([(self.calls.len(), None)]) {
            let observer = observer.as_mut().map(|observer| &mut **observer as &mut dyn Observer);
            (allocator.serve(&self.calls[done..end], observer))
                .map_err(|stop| Stop { index: done + stop.index, ..stop })?;
            let outcome = match interlude {
                Some(Interlude::Mapping(mapping)) => allocator.serve_mapping(mapping),
                Some(Interlude::ThreadEnd(thread)) => allocator.end_thread(thread),
                Some(Interlude::Time(from, to)) => allocator.pass_time(to).map(|()| {
                    byte_nanoseconds += allocator.footprint().bytes as f64 * (to - from) as f64;
                }),
                None => Ok(()),
            };
            outcome.map_err(|cause| Stop { index: end, cause })?;
            done = end;
        }
        Ok(byte_nanoseconds)
    }

    /// Its calls in runs, each with what happens after it.
    pub fn stretches(&self) -> impl Iterator<Item = (&[Call], Option<Interlude>)> {
        let ends = self.interludes.iter().map(|&(end, interlude)| (end, Some(interlude)));
        ends.chain([(self.calls.len(), None)]).scan(0, |start, (end, interlude)| {
            Some((&self.calls[std::mem::replace(start, end)..end], interlude))
        })
    }

    /// Visits the batch as a replay in C takes it.
    pub fn encode(&self, lanes: &mut Lanes, mut visit: impl FnMut(EncodedCall)) {
        for (calls, interlude) in self.stretches() {
            calls.iter().for_each(|call| visit(lanes.encode(call)));
            match interlude {
                Some(Interlude::ThreadEnd(thread)) => {
                    lanes.end(thread).into_iter().for_each(&mut visit)
                }
                Some(Interlude::Time(_, now_ns)) => visit(EncodedCall::time(now_ns)),
                Some(Interlude::Mapping(_)) | None => {}
            }
        }
    }

    /// Calls up to the end of this batch.
    pub fn end(&self) -> u64 {
        self.start + self.calls.len() as u64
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

impl Interludes {
    #[cold]
    fn reach(&mut self, now_ns: u64, after_calls: usize) {
        let before_ns = std::mem::replace(&mut self.now_ns, now_ns);
        self.list.push((after_calls, Interlude::Time(before_ns, now_ns)));
    }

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
                let split = MappingCall::Split { mapping: mapping.0, at, tail: tail.0 };
                self.list.push((after_calls, Interlude::Mapping(split)));
                return bounds;
            }
            Event::ThreadEnd { thread, .. } => {
                self.list.push((after_calls, Interlude::ThreadEnd(thread.0)));
                return bounds;
            }
            _ => return bounds,
        };
        if !*self.is_reserved(mapping) {
            bounds.remap(old_bytes, bytes);
            let bytes = bytes.next_multiple_of(PAGE_BYTES);
            let resize = MappingCall::Resize { thread: thread.0, mapping: mapping.0, bytes };
            self.list.push((after_calls, Interlude::Mapping(resize)));
        }
        bounds
    }

    fn is_reserved(&mut self, mapping: MappingId) -> &mut bool {
        self.is_reserved.resize(self.is_reserved.len().max(mapping.0 as usize + 1), false);
        &mut self.is_reserved[mapping.0 as usize]
    }
}
