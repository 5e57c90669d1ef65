//! A trace's events, with its time in the steps at which a replay sets its clock and weighs its memory.

use heapsmith_trace::{Error, Event, Events, Summary};

/// Memory is weighed at least this often, as far as the trace's clock and calls allow.
const STEPS: u64 = 512;
/// Among calls, the clock moves at least this often, since allocators wait for about as long.
const LONGEST_BUSY_STEP_NS: u64 = 10_000_000;
/// The pace that is assumed for a trace with no clock.
const NS_PER_CALL: u64 = 100;

/// What a replay meets next.
#[derive(Clone, Copy, Debug)]
pub enum Moment {
    /// Any but [`Event::Time`].
    Event(Event),
    /// It is now so many nanoseconds after the start.
    Time(u64),
}

/// One pass over a trace.
pub struct Timeline<'a> {
    events: Events<'a>,
    now_ns: u64,
    end_ns: u64,
    step_ns: u64,
    has_clock: bool,
}

impl<'a> Timeline<'a> {
    /// `summary` is that of the events' trace.
    pub fn new(events: Events<'a>, summary: &Summary) -> Self {
        let recorded = summary.duration_microseconds.filter(|&duration| duration > 0);
        let (units, unit_ns) = recorded.map_or((summary.calls(), NS_PER_CALL), |it| (it, 1000));
        Self {
            events: events.with_time(),
            now_ns: 0,
            end_ns: units.saturating_mul(unit_ns),
            step_ns: units.div_ceil(STEPS).max(1).saturating_mul(unit_ns),
            has_clock: recorded.is_some(),
        }
    }

    /// Passes on up to `most` events, and the times among them. Returns 0 only at the end.
    #[inline]
    pub fn read(&mut self, most: usize, mut visit: impl FnMut(Moment)) -> Result<usize, Error> {
        let Self { now_ns, end_ns, step_ns, has_clock, .. } = *self;
        let until_step = now_ns.saturating_add(step_ns) / NS_PER_CALL;
        let most = match has_clock {
            true => most,
            false => most.min(until_step.saturating_sub(self.events.calls()).max(1) as usize),
        };
        let now = &mut self.now_ns;
        let count = self.events.read(
            most,
            #[inline(always)]
            |event| match event {
                Event::Time { microseconds, .. } => {
                    let time = microseconds * 1000;
                    if has_clock
                        && (time == end_ns || time - *now >= step_ns.min(LONGEST_BUSY_STEP_NS))
                    {
                        // A damaged trace may go on past its stated end, and is refused there.
                        while *now < time.min(end_ns) {
                            *now = time.min(*now + step_ns);
                            visit(Moment::Time(*now));
                        }
                    }
                }
                _ => visit(Moment::Event(event)),
            },
        )?;
        let by_calls = self.events.calls().saturating_mul(NS_PER_CALL);
        if !has_clock && by_calls > now_ns && (by_calls == end_ns || by_calls - now_ns >= step_ns) {
            self.now_ns = by_calls;
            visit(Moment::Time(by_calls));
        }
        Ok(count)
    }

    /// The time at the end of the trace, by its clock or else by its calls.
    pub(crate) fn end_ns(&self) -> u64 {
        self.end_ns
    }

    /// Requested bytes that are live after the events read so far.
    pub fn live_bytes(&self) -> u64 {
        self.events.live_bytes()
    }
}
