//! Turns a process's raw records, which hold addresses, into events, which name objects.

use heapsmith_trace::{Access, Error, ObjectId, Request, ThreadId, TraceWriter};
use rustc_hash::FxHashMap;

use crate::addresses::Addresses;
use crate::clock::Clock;
use crate::density::Density;
use crate::extents::Extents;
use crate::mappings::Mappings;
use crate::ring::{Kind, Record};
use crate::stacks::Stacks;

const RECORDS_AT_ONCE: usize = 128;
const ACCESSES_AT_ONCE: usize = 1024;

pub(crate) struct Numbering {
    pub writer: TraceWriter,
    pub clock: Clock,
    /// At most one of these two holds anything. The accesses are `last_thread`'s.
    waiting: Vec<Record>,
    accesses: Vec<Access>,
    /// Only if accesses are recorded.
    extents: Option<Extents>,
    objects: Addresses,
    threads: FxHashMap<u32, ThreadId>,
    /// The object that each thread is in the middle of reallocating.
    moving: FxHashMap<u32, ObjectId>,
    last_thread: Option<(u32, ThreadId)>,
    stacks: Stacks,
    mappings: Mappings,
    density: Density,
}

impl Numbering {
    pub fn new(writer: TraceWriter, has_accesses: bool) -> Self {
        Self {
            writer,
            clock: Clock::default(),
            waiting: Vec::new(),
            accesses: Vec::new(),
            extents: has_accesses.then(Extents::default),
            objects: Addresses::default(),
            threads: FxHashMap::default(),
            moving: FxHashMap::default(),
            last_thread: None,
            stacks: Stacks::default(),
            mappings: Mappings::default(),
            density: Density::default(),
        }
    }

    /// The record may wait until [`settle`](Self::settle).
    #[inline]
    pub fn add(&mut self, record: Record, text: &[u8]) -> Result<(), Error> {
        if record.kind == Kind::Accesses {
            return self.add_accesses(record);
        }
        if !text.is_empty() {
            self.settle()?;
            return self.apply(record, text);
        }
        self.store_accesses()?;
        self.waiting.push(record);
        if self.waiting.len() == RECORDS_AT_ONCE { self.settle() } else { Ok(()) }
    }

    #[inline]
    fn add_accesses(&mut self, record: Record) -> Result<(), Error> {
        let is_same_thread = self.last_thread.is_some_and(|(number, _)| number == record.thread);
        if !is_same_thread || !self.waiting.is_empty() || self.accesses.len() >= ACCESSES_AT_ONCE {
            self.settle()?;
        }
        if let Some(extents) = &self.extents {
            for word in [record.address, record.size, record.stack] {
                extents.resolve(word, &mut self.accesses);
            }
        }
        if !self.accesses.is_empty() {
            self.thread(record);
        }
        Ok(())
    }

    #[inline]
    fn store_accesses(&mut self) -> Result<(), Error> {
        if !self.accesses.is_empty()
            && let Some((_, thread)) = self.last_thread
        {
            self.writer.access(thread, &self.accesses)?;
            self.accesses.clear();
        }
        Ok(())
    }

    pub fn settle(&mut self) -> Result<(), Error> {
        self.store_accesses()?;
        if self.waiting.is_empty() {
            return Ok(());
        }
        let mut waiting = std::mem::take(&mut self.waiting);
        self.writer.reach_time_coarsely(self.clock.pass(waiting.len()))?;
        // A large heap makes each look-up miss the cache. In loops of their own, the misses overlap.
        let mut objects = [ObjectId(0); RECORDS_AT_ONCE];
        for (object, record) in objects.iter_mut().zip(&waiting) {
            *object = self.objects.peek(record.address);
        }
        objects[..waiting.len()].iter().for_each(|&object| self.writer.prefetch(object));
        for &record in &waiting {
            self.apply(record, &[])?;
        }
        waiting.clear();
        self.waiting = waiting;
        Ok(())
    }

    /// For a process that runs, and whose records so far have been settled.
    pub fn look_at_large_blocks(&mut self, process: u32) {
        if self.density.look(process, self.objects.large.iter()) {
            self.writer.set_written_percent(self.density.written_percent());
        }
    }

    /// Settles, and stores the exact time of the clock's latest look.
    pub fn reach_latest_look(&mut self) -> Result<(), Error> {
        self.settle()?;
        self.writer.reach_time(self.clock.latest_look())
    }

    #[inline]
    fn apply(&mut self, record: Record, text: &[u8]) -> Result<(), Error> {
        match record.kind {
            Kind::Malloc => self.allocate(record, Request::aligned(record.size, record.align_log2)),
            Kind::Calloc => self.allocate(record, Request::zeroed(record.size)),
            Kind::Free => self.release(record).map_or(Ok(()), |object| self.free(record, object)),
            Kind::ReallocBegin => {
                if let Some(object) = self.release(record) {
                    self.moving.insert(record.thread, object);
                }
                Ok(())
            }
            Kind::ReallocEnd => match (self.moving.remove(&record.thread), record.address) {
                (None, 0) => Ok(()),
                (None, _) => self.allocate(record, Request::plain(record.size)),
                (Some(object), 0) => self.free(record, object),
                (Some(object), _) => {
                    let thread = self.thread(record);
                    self.writer.reallocate_from(
                        self.stacks.find(record.stack),
                        thread,
                        object,
                        record.size,
                    )?;
                    self.place(record, object)
                }
            },
            Kind::ReallocFailed => self
                .moving
                .remove(&record.thread)
                .map_or(Ok(()), |object| self.place(record, object)),
            Kind::Stack => {
                self.stacks.define_stack(record.stack, text, self.writer.stacks());
                Ok(())
            }
            Kind::Module => {
                self.stacks.define_module(record, text, self.writer.stacks());
                Ok(())
            }
            Kind::Skipped => {
                self.writer.skip_accesses(record.size);
                Ok(())
            }
            Kind::ThreadEnd => (self.threads.get(&record.thread))
                .map_or(Ok(()), |&thread| self.writer.end_thread(thread)),
            Kind::Text | Kind::Launch | Kind::Accesses => Ok(()),
            Kind::Map
            | Kind::Reserve
            | Kind::Unmap
            | Kind::RemapBegin
            | Kind::RemapEnd
            | Kind::RemapFailed => self.change_mapping(record),
        }
    }

    #[cold]
    fn change_mapping(&mut self, record: Record) -> Result<(), Error> {
        let next = ThreadId(self.threads.len() as u32);
        let thread = self.threads.get(&record.thread).copied().unwrap_or(next);
        self.mappings.add(record, thread, self.stacks.find(record.stack), &mut self.writer)?;
        // A thread gets its number with its first event, and a call on a file's pages is none.
        if self.writer.summary().threads > next.0 {
            self.threads.insert(record.thread, next);
        }
        Ok(())
    }

    #[inline]
    fn thread(&mut self, record: Record) -> ThreadId {
        if let Some((number, thread)) = self.last_thread
            && number == record.thread
        {
            return thread;
        }
        let next = ThreadId(self.threads.len() as u32);
        let thread = *self.threads.entry(record.thread).or_insert(next);
        self.last_thread = Some((record.thread, thread));
        thread
    }

    fn allocate(&mut self, record: Record, request: Request) -> Result<(), Error> {
        let thread = self.thread(record);
        let object = self.writer.allocate_from(self.stacks.find(record.stack), thread, request)?;
        self.place(record, object)
    }

    fn free(&mut self, record: Record, object: ObjectId) -> Result<(), Error> {
        let thread = self.thread(record);
        self.extents.iter_mut().for_each(|extents| extents.remove(object));
        self.writer.free(thread, object)
    }

    /// An object already at this address was freed in a way that the recorder did not see.
    fn place(&mut self, record: Record, object: ObjectId) -> Result<(), Error> {
        if let Some(extents) = self.extents.as_mut().filter(|_| record.kind != Kind::ReallocFailed)
        {
            extents.place(object, record.address, record.size);
        }
        let Some(stale) = self.objects.insert(record.address, record.size, object) else {
            return Ok(());
        };
        self.writer.count_unknown_block();
        self.free(record, stale)
    }

    fn release(&mut self, record: Record) -> Option<ObjectId> {
        let object = self.objects.remove(record.address);
        if object.is_none() {
            self.writer.count_unknown_block();
        }
        object
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use heapsmith_trace::{Origin, Summary};

    fn summarise(records: &[(u32, Kind, u64, u64)]) -> Summary {
        let folder = tempfile::tempdir().unwrap();
        let writer = TraceWriter::create(&folder.path().join("t.hst"), &Origin::default()).unwrap();
        let mut numbering = Numbering::new(writer, false);
        for &(thread, kind, address, size) in records {
            numbering
                .add(Record { kind, thread, address, size, stack: 0, align_log2: 0 }, &[])
                .unwrap();
        }
        numbering.settle().unwrap();
        numbering.writer.finish().unwrap()
    }

    #[test]
    fn another_thread_may_take_the_old_address_during_a_realloc() {
        let summary = summarise(&[
            (1, Kind::Malloc, 0x10, 8),
            (1, Kind::ReallocBegin, 0x10, 0),
            (2, Kind::Malloc, 0x10, 4),
            (1, Kind::ReallocEnd, 0x40, 100),
            (2, Kind::Free, 0x10, 0),
            (2, Kind::Free, 0x40, 0),
        ]);
        assert_eq!((summary.allocations, summary.reallocations, summary.frees), (2, 1, 2));
        assert_eq!((summary.peak_live_bytes, summary.unknown_blocks), (104, 0));
    }

    #[test]
    fn calls_that_were_not_seen_are_counted() {
        let summary = summarise(&[
            (1, Kind::Free, 0x10, 0),
            (1, Kind::Malloc, 0x20, 8),
            (1, Kind::Malloc, 0x20, 8),
        ]);
        assert_eq!((summary.allocations, summary.frees, summary.unknown_blocks), (2, 1, 2));
    }
}
