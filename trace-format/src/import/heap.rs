//! One process's heap: turns calls on addresses into events on objects, by the counting rules.

use rustc_hash::FxHashMap;

use super::Fault;
use crate::{ObjectId, Request, StackId, ThreadId, TraceWriter};

pub(super) const NULL: u64 = 0;

/// A call and its arguments. What it returned is passed beside it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Call {
    Allocate(Request),
    Reallocate { address: u64, size: u64 },
    Free { address: u64 },
}

impl Call {
    pub fn malloc(size: u64) -> Self {
        Self::Allocate(Request::plain(size))
    }

    /// If the product overflows, the call has either failed or is refused as too large.
    pub fn calloc(count: u64, size: u64) -> Self {
        Self::Allocate(Request::zeroed(count.saturating_mul(size)))
    }

    /// Rounds the alignment up to a power of two, as glibc does.
    pub fn memalign(alignment: u64, size: u64) -> Self {
        let align_log2 = alignment.checked_next_power_of_two().map_or(u64::BITS, u64::ilog2);
        Self::Allocate(Request::aligned(size, align_log2 as u8))
    }
}

/// What it means if an allocation returns an address that is live.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reuse {
    /// The log is not of one heap, or has lost lines.
    Ambiguous,
    /// The tool does not see every way to free a block.
    FreedUnseen,
    /// Another thread has released the block, and is yet to log that.
    LoggedLate,
}

pub(super) struct Heap {
    pub writer: TraceWriter,
    /// Blocks that were ended because their address was allocated again.
    pub freed_unseen: u64,
    reuse: Reuse,
    guess: bool,
    objects: FxHashMap<u64, ObjectId>,
    /// Objects whose release is awaited, each with the thread that took over its address.
    overtaken: FxHashMap<u64, (ObjectId, u64)>,
    threads: FxHashMap<u64, ThreadId>,
    /// The first and the latest readings of the log's clock, in microseconds.
    clock: Option<(u64, u64)>,
}

impl Heap {
    pub fn new(writer: TraceWriter, reuse: Reuse, guess: bool) -> Self {
        let (objects, overtaken, threads) = Default::default();
        Self { writer, freed_unseen: 0, reuse, guess, objects, overtaken, threads, clock: None }
    }

    pub fn add(
        &mut self,
        thread: u64,
        stack: StackId,
        call: Call,
        result: u64,
    ) -> Result<(), Fault> {
        match (call, result) {
            (Call::Free { address }, _) | (Call::Reallocate { address, size: 0 }, NULL) => {
                let object = self.release(thread, address);
                object.map_or(Ok(()), |object| self.free(thread, object))
            }
            (_, NULL) => Ok(()),
            (Call::Allocate(request), _) => {
                self.vacate(thread, result)?;
                let caller = self.thread(thread)?;
                self.objects.insert(result, self.writer.allocate_from(stack, caller, request)?);
                Ok(())
            }
            (Call::Reallocate { address, size }, _) => {
                let Some(object) = self.release(thread, address) else {
                    return self.add(thread, stack, Call::malloc(size), result);
                };
                self.vacate(thread, result)?;
                let caller = self.thread(thread)?;
                self.objects.insert(result, object);
                Ok(self.writer.reallocate_from(stack, caller, object, size)?)
            }
        }
    }

    pub fn is_live(&self, address: u64) -> bool {
        self.objects.contains_key(&address)
    }

    pub fn object_at(&self, address: u64) -> Option<ObjectId> {
        self.objects.get(&address).copied()
    }

    /// Blocks whose address was allocated again, and whose release has not followed.
    pub fn overtaken(&self) -> u64 {
        self.overtaken.len() as u64
    }

    /// Only for a call that counts, since a trace has no idle threads.
    pub fn thread(&mut self, thread: u64) -> Result<ThreadId, Fault> {
        self.threads.try_reserve(1)?;
        let next = ThreadId(self.threads.len() as u32);
        Ok(*self.threads.entry(thread).or_insert(next))
    }

    /// One that has made no call is not in the trace.
    pub fn end_thread(&mut self, thread: u64) -> Result<(), Fault> {
        self.threads.get(&thread).map_or(Ok(()), |&known| Ok(self.writer.end_thread(known)?))
    }

    /// The trace starts at the first reading.
    pub fn read_clock(&mut self, microseconds: u64) -> Result<(), Fault> {
        let (first, latest) = self.clock.get_or_insert((microseconds, microseconds));
        *latest = microseconds.max(*latest);
        Ok(self.writer.reach_time_coarsely(*latest - *first)?)
    }

    /// Stores the last reading exactly, since it gives the duration.
    pub fn stop_clock(&mut self) -> Result<(), Fault> {
        self.clock.map_or(Ok(()), |(first, latest)| Ok(self.writer.reach_time(latest - first)?))
    }

    fn free(&mut self, thread: u64, object: ObjectId) -> Result<(), Fault> {
        let caller = self.thread(thread)?;
        Ok(self.writer.free(caller, object)?)
    }

    fn release(&mut self, thread: u64, address: u64) -> Option<ObjectId> {
        if address == NULL {
            return None;
        }
        if let Some(&(object, overtaker)) = self.overtaken.get(&address)
            && thread != overtaker
        {
            self.overtaken.remove(&address);
            return Some(object);
        }
        let object = self.objects.remove(&address);
        if object.is_none() {
            self.writer.count_unknown_block();
        }
        object
    }

    /// Makes way for a new object at `address`.
    fn vacate(&mut self, thread: u64, address: u64) -> Result<(), Fault> {
        self.objects.try_reserve(1)?;
        let Some(old) = self.objects.remove(&address) else { return Ok(()) };
        let has_other_threads = self.threads.keys().take(2).any(|&other| other != thread);
        if self.reuse == Reuse::LoggedLate
            && has_other_threads
            && !self.overtaken.contains_key(&address)
        {
            self.overtaken.try_reserve(1)?;
            self.overtaken.insert(address, (old, thread));
            return Ok(());
        }
        if self.reuse != Reuse::FreedUnseen && !self.guess {
            return Err("this block is already live, so the log lacks a free or mixes processes; \
                        --guess frees the earlier block here"
                .into());
        }
        self.freed_unseen += 1;
        self.writer.count_unknown_block();
        self.free(thread, old)
    }
}
