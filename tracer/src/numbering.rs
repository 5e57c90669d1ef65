//! Turns a process's raw records, which hold addresses, into events, which name objects.

use heapsmith_trace::{Error, ObjectId, Request, ThreadId, TraceWriter};
use rustc_hash::FxHashMap;

use crate::ring::{Kind, Record};

pub(crate) struct Numbering {
    pub writer: TraceWriter,
    objects: FxHashMap<u64, ObjectId>,
    threads: FxHashMap<u32, ThreadId>,
    /// The object that each thread is in the middle of reallocating.
    moving: FxHashMap<u32, ObjectId>,
}

impl Numbering {
    pub fn new(writer: TraceWriter) -> Self {
        Self {
            writer,
            objects: FxHashMap::default(),
            threads: FxHashMap::default(),
            moving: FxHashMap::default(),
        }
    }

    pub fn add(&mut self, record: Record) -> Result<(), Error> {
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
                    self.writer.reallocate(thread, object, record.size)?;
                    self.place(record, object)
                }
            },
            Kind::ReallocFailed => self
                .moving
                .remove(&record.thread)
                .map_or(Ok(()), |object| self.place(record, object)),
        }
    }

    fn thread(&mut self, record: Record) -> ThreadId {
        let next = ThreadId(self.threads.len() as u32);
        *self.threads.entry(record.thread).or_insert(next)
    }

    fn allocate(&mut self, record: Record, request: Request) -> Result<(), Error> {
        let thread = self.thread(record);
        let object = self.writer.allocate(thread, request)?;
        self.place(record, object)
    }

    fn free(&mut self, record: Record, object: ObjectId) -> Result<(), Error> {
        let thread = self.thread(record);
        self.writer.free(thread, object)
    }

    /// An object already at this address was freed in a way that the recorder did not see.
    fn place(&mut self, record: Record, object: ObjectId) -> Result<(), Error> {
        let Some(stale) = self.objects.insert(record.address, object) else { return Ok(()) };
        self.writer.count_unknown_block();
        self.free(record, stale)
    }

    fn release(&mut self, record: Record) -> Option<ObjectId> {
        let object = self.objects.remove(&record.address);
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
        let mut numbering = Numbering::new(writer);
        for &(thread, kind, address, size) in records {
            numbering.add(Record { kind, thread, address, size, align_log2: 0 }).unwrap();
        }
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
