//! The one form in which a replay in C gets its calls.

use bytemuck::{Pod, Zeroable};
use heapsmith_models::{Call, CallKind};
use heapsmith_trace::Summary;

const MOST_LANES: u16 = 4096;
/// Threads whose ends are unknown would pile up, so they share this many.
const LANES_WITHOUT_ENDS: u16 = 64;
/// `posix_memalign` refuses less than a pointer's alignment.
const LEAST_ALIGN_LOG2: u8 = 3;

/// `enum call_kind` of [`EncodedCall::DECLARATION`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Malloc,
    Free,
    Calloc,
    Realloc,
    Aligned,
    PassTime,
    EndThread,
    Await,
    EndStage,
}

/// `struct call` of [`EncodedCall::DECLARATION`].
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct EncodedCall {
    pub(crate) size: u64,
    pub(crate) object: u32,
    /// The bit-fields, from the lowest bit on.
    fields: u32,
}

const ALIGN_SHIFT: u32 = 4;
const CONTEXT_SHIFT: u32 = 10;
const LANE_SHIFT: u32 = 18;

impl EncodedCall {
    /// The text of `call.h`.
    pub const DECLARATION: &str = include_str!("../../c/call.h");

    pub(crate) fn new(kind: Kind, lane: u16, object: u32, size: u64) -> Self {
        Self { size, object, fields: kind as u32 | u32::from(lane) << LANE_SHIFT }
    }

    /// Moves the replay's clock on, to so long after the start.
    pub fn time(nanoseconds: u64) -> Self {
        Self::new(Kind::PassTime, 0, 0, nanoseconds)
    }

    /// The same call, made in one of a design's contexts.
    pub fn in_context(self, context: u8) -> Self {
        Self { fields: self.fields | u32::from(context) << CONTEXT_SHIFT, ..self }
    }

    pub(crate) fn is(self, kind: Kind) -> bool {
        self.fields % (1 << ALIGN_SHIFT) == kind as u32
    }

    pub(crate) fn is_for_allocator(self) -> bool {
        self.fields % (1 << ALIGN_SHIFT) < Kind::PassTime as u32
    }

    pub(crate) fn lane(self) -> u16 {
        (self.fields >> LANE_SHIFT) as u16
    }
}

#[derive(Clone, Copy)]
enum Thread {
    Unseen,
    In(u16),
    Ended,
}

/// Encodes a trace's calls, and gives each thread a lane while it lives.
pub struct Lanes {
    threads: Vec<Thread>,
    /// By lane. There is more than one only when lanes have run out.
    users: Vec<u32>,
    spare: Vec<u16>,
    most: u16,
}

impl Lanes {
    /// For the trace that has this summary. Its first thread is taken to be the main one.
    pub fn new(summary: &Summary) -> Self {
        let most = if summary.shows_thread_ends() { MOST_LANES } else { LANES_WITHOUT_ENDS };
        Self { threads: vec![Thread::In(0)], users: vec![1], spare: Vec::new(), most }
    }

    /// The next call.
    #[inline]
    pub fn encode(&mut self, call: &Call) -> EncodedCall {
        let lane = match self.threads.get(call.thread as usize) {
            Some(&Thread::In(lane)) => lane,
            // The C library's last frees are not worth a new thread.
            Some(Thread::Ended) if call.kind == CallKind::Free => 0,
            _ => self.admit(call.thread as usize),
        };
        let is_aligned = call.align_log2 > 0;
        let kind = match call.kind {
            CallKind::Malloc if is_aligned => Kind::Aligned,
            CallKind::Malloc => Kind::Malloc,
            CallKind::Free => Kind::Free,
            CallKind::Calloc => Kind::Calloc,
            CallKind::Realloc => Kind::Realloc,
        };
        // Allocators differ on size 0.
        let mut encoded = EncodedCall::new(kind, lane, call.object, call.size.max(1));
        if is_aligned {
            encoded.fields |= u32::from(call.align_log2.max(LEAST_ALIGN_LOG2)) << ALIGN_SHIFT;
        }
        encoded
    }

    #[cold]
    fn admit(&mut self, thread: usize) -> u16 {
        let lane = self.spare.pop().unwrap_or_else(|| match self.users.len() as u16 {
            count if count < self.most => count,
            count => (thread % usize::from(count)) as u16,
        });
        self.users.resize(self.users.len().max(usize::from(lane) + 1), 0);
        self.users[usize::from(lane)] += 1;
        self.threads.resize(self.threads.len().max(thread + 1), Thread::Unseen);
        self.threads[thread] = Thread::In(lane);
        lane
    }

    /// The end of a thread, unless its lane goes on.
    pub fn end(&mut self, thread: u32) -> Option<EncodedCall> {
        let state = self.threads.get_mut(thread as usize)?;
        let Thread::In(lane @ 1..) = *state else { return None };
        *state = Thread::Ended;
        self.users[usize::from(lane)] -= 1;
        (self.users[usize::from(lane)] == 0).then(|| {
            self.spare.push(lane);
            EncodedCall::new(Kind::EndThread, lane, 0, 0)
        })
    }
}
