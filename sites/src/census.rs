//! What each call stack has allocated and still holds, at one moment of a trace after another.

use heapsmith_trace::{Error, Event, Events, StackId, Trace, When};

/// One stack's, or all together. A reallocation ends a block and starts another.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Holdings {
    /// So far.
    pub blocks: u64,
    /// Of those.
    pub bytes: u64,
    /// Now.
    pub live_blocks: u64,
    /// Of those.
    pub live_bytes: u64,
}

/// One pass over a trace.
pub struct Census<'a> {
    trace: &'a Trace,
    events: Events<'a>,
    stack_of_object: Vec<StackId>,
    by_stack: Vec<Holdings>,
    /// Since the start, as far as the trace has a clock.
    pub microseconds: u64,
}

impl<'a> Census<'a> {
    /// At its start.
    pub fn new(trace: &'a Trace) -> Self {
        let events = trace.events().with_time();
        Self { trace, events, stack_of_object: Vec::new(), by_stack: Vec::new(), microseconds: 0 }
    }

    /// A moment that has passed changes nothing.
    pub fn advance_to(&mut self, when: When) -> Result<(), Error> {
        loop {
            let most = match (when, when.calls(self.trace)) {
                (_, Some(calls)) => calls.saturating_sub(self.events.calls()) as usize,
                (When::Time(time), _) => {
                    usize::from(u128::from(self.microseconds) <= time.as_micros())
                }
                _ => usize::MAX,
            };
            if self.read(most)? == 0 {
                return Ok(());
            }
        }
    }

    fn read(&mut self, most: usize) -> Result<usize, Error> {
        let Self { events, stack_of_object, by_stack, microseconds: now, .. } = self;
        events.read(most, |event| {
            let (object, old_size) = match event {
                Event::Allocate { object, .. } => (object.0 as usize, None),
                Event::Reallocate { object, old_size: size, .. }
                | Event::Free { object, size, .. } => (object.0 as usize, Some(size)),
                Event::Time { microseconds, .. } => return *now = microseconds,
                _ => return,
            };
            if let Some(size) = old_size {
                let held = &mut by_stack[stack_of_object[object].0 as usize];
                (held.live_blocks, held.live_bytes) =
                    (held.live_blocks - 1, held.live_bytes - size);
            }
            if let Some((size, stack)) = event.size_and_stack() {
                stack_of_object.resize(stack_of_object.len().max(object + 1), stack);
                stack_of_object[object] = stack;
                by_stack.resize(by_stack.len().max(stack.0 as usize + 1), Holdings::default());
                let held = &mut by_stack[stack.0 as usize];
                (held.blocks, held.bytes) = (held.blocks + 1, held.bytes.saturating_add(size));
                (held.live_blocks, held.live_bytes) =
                    (held.live_blocks + 1, held.live_bytes + size);
            }
        })
    }

    /// Allocator calls so far.
    pub fn calls(&self) -> u64 {
        self.events.calls()
    }

    /// The stacks that have allocated so far.
    pub fn stacks(&self) -> impl Iterator<Item = (StackId, Holdings)> {
        (0..).map(StackId).zip(self.by_stack.iter().copied()).filter(|(_, held)| held.blocks > 0)
    }
}
