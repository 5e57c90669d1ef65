//! Orders calls for a timed replay, as `c/timed.h` runs them.
//!
//! The trace reuses an object's number at once, on any thread, which would make each thread wait for
//! the others at almost every call. So objects get slots, which a lane reuses only among its own.

use super::encoding::Kind;
use super::{BATCH, EncodedCall};

/// A cache line of the replayer's table has no slots of two lanes at first.
const SLOTS_AT_ONCE: u32 = 16;
const MOST_SPARE_SLOTS: usize = 1 << 14;
/// However small the heap, a lane may be this far ahead of the one that frees its objects.
const LEAST_LEAD_BYTES: u64 = 16 << 20;

#[derive(Default)]
struct Lane {
    /// In this stage.
    calls: Vec<EncodedCall>,
    spare_slots: Vec<u32>,
}

/// An object's slot, and the latest call on it.
#[derive(Clone, Copy, Default)]
struct Object {
    slot: u32,
    stage: u32,
    /// How many calls of that stage its lane has made once that one is done.
    calls: u32,
    lane: u16,
    maker: u16,
}

#[derive(Default)]
pub(crate) struct Schedule {
    is_threaded: bool,
    most_lead_bytes: u64,
    objects: Vec<Object>,
    lanes: Vec<Lane>,
    spare_slots: Vec<u32>,
    slot_count: u32,
    stage: u32,
    /// The lanes that have calls in this stage.
    active: Vec<u16>,
    latest_lane: u16,
    stage_calls: usize,
    /// Of the objects that pass between lanes in this stage, all of which may be live at once.
    lead_bytes: u64,
    /// Freed by another lane than their maker's, which can have them back in the next stage.
    returned: Vec<Object>,
    batches: Vec<Vec<EncodedCall>>,
}

impl Schedule {
    pub fn new(summary: &heapsmith_trace::Summary) -> Self {
        let most_lead_bytes = summary.peak_live_bytes.max(LEAST_LEAD_BYTES);
        Self { is_threaded: summary.threads > 1, most_lead_bytes, ..Self::default() }
    }

    pub fn add(&mut self, mut call: EncodedCall) {
        if call.is(Kind::PassTime) {
            call = EncodedCall::new(Kind::PassTime, self.latest_lane, 0, call.size);
        }
        let lane = usize::from(call.lane());
        self.lanes.resize_with(self.lanes.len().max(lane + 1), Lane::default);
        let has_ended = self.lanes[lane].calls.last().is_some_and(|last| last.is(Kind::EndThread));
        // There must be room for a wait, the call and the end of the stage.
        if has_ended || self.stage_calls + 3 > BATCH || self.lead_bytes > self.most_lead_bytes {
            self.end_stage();
        }
        if self.is_threaded && call.is_for_allocator() {
            call.object = self.slot_for(call);
        }
        self.latest_lane = if call.is(Kind::EndThread) { 0 } else { call.lane() };
        self.push(call);
    }

    /// What has been added since the last call, in batches for a replayer.
    pub fn take(&mut self) -> Vec<Vec<EncodedCall>> {
        self.end_stage();
        std::mem::take(&mut self.batches)
    }

    fn push(&mut self, call: EncodedCall) {
        let calls = &mut self.lanes[usize::from(call.lane())].calls;
        if calls.is_empty() {
            self.active.push(call.lane());
        }
        calls.push(call);
        self.stage_calls += 1;
    }

    fn slot_for(&mut self, call: EncodedCall) -> u32 {
        let (index, lane) = (call.object as usize, call.lane());
        self.objects.resize(self.objects.len().max(index + 1), Object::default());
        let mut object = self.objects[index];
        if !call.is(Kind::Free) && !call.is(Kind::Realloc) {
            (object.slot, object.maker) = (self.new_slot(lane), lane);
        } else if object.stage == self.stage && object.lane != lane {
            self.push(EncodedCall::new(Kind::Await, lane, object.lane.into(), object.calls.into()));
            self.lead_bytes += call.size;
        }
        let own = &mut self.lanes[usize::from(lane)];
        match call.is(Kind::Free) {
            true if object.maker == lane => own.spare_slots.push(object.slot),
            true => self.returned.push(object),
            false => {}
        }
        let calls = own.calls.len() as u32 + 1;
        self.objects[index] = Object { stage: self.stage, calls, lane, ..object };
        object.slot
    }

    fn new_slot(&mut self, lane: u16) -> u32 {
        let own = &mut self.lanes[usize::from(lane)].spare_slots;
        if own.is_empty() {
            let kept = self.spare_slots.len().saturating_sub(SLOTS_AT_ONCE as usize);
            own.extend(self.spare_slots.drain(kept..));
        }
        if own.is_empty() {
            own.extend((self.slot_count..self.slot_count + SLOTS_AT_ONCE).rev());
            self.slot_count += SLOTS_AT_ONCE;
        }
        own.pop().expect("it was just filled")
    }

    fn end_stage(&mut self) {
        if self.active.is_empty() {
            return;
        }
        if self.batches.last().is_none_or(|last| last.len() + self.stage_calls >= BATCH) {
            self.batches.push(Vec::new());
        }
        let batch = self.batches.last_mut().expect("there is one now");
        for lane in self.active.drain(..) {
            let lane = &mut self.lanes[usize::from(lane)];
            batch.extend(std::mem::take(&mut lane.calls));
            let kept = lane.spare_slots.len().min(MOST_SPARE_SLOTS);
            self.spare_slots.extend(lane.spare_slots.drain(kept..));
        }
        batch.push(EncodedCall::new(Kind::EndStage, 0, 0, 0));
        for object in self.returned.drain(..) {
            let own = &mut self.lanes[usize::from(object.maker)].spare_slots;
            if own.len() < MOST_SPARE_SLOTS { own } else { &mut self.spare_slots }
                .push(object.slot);
        }
        (self.stage, self.stage_calls, self.lead_bytes) = (self.stage.wrapping_add(1), 0, 0);
    }
}
