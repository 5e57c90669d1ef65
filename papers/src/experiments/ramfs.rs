//! Adds to a trace of SQLite what Unikraft 0.4's file system allocated for it.
//!
//! The sizes and their order are those of `lib/vfscore` and `lib/ramfs` of that release, run under
//! SQLite with a malloc that logs.

use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Result, ensure};
use heapsmith_trace::{Event, ObjectId, Origin, Request, ThreadId, Trace, TraceWriter};

const THREAD: ThreadId = ThreadId(0);
/// SQLite allocates a set of page numbers, with or without a header, just before it opens a journal.
const PAGE_SET_BYTES: RangeInclusive<u64> = 512..=520;
/// The journal's node and name, which are freed.
const JOURNAL_BYTES: [u64; 2] = [120, 20];
/// Its vnode, dentry, path and open file, which leak because `fchmod` keeps a reference.
const LEAKED_BYTES: [u64; 4] = [120, 136, 21, 80];
/// Each read or write copies its `iovec`.
const IOVEC_BYTES: u64 = 16;
/// Those of the journal's later writes, the folder as an open file, and the database's first writes.
const PASSING_BYTES: [u64; 9] = [16, 16, 16, 16, 16, 16, 80, 16, 16];
/// A file is one buffer, which is copied whenever it grows past a multiple of this.
const BUFFER_STEP: u64 = 4096;

struct FileSystem {
    writer: TraceWriter,
    database: ObjectId,
    buffer_bytes: u64,
}

impl FileSystem {
    fn allocate(&mut self, size: u64) -> Result<ObjectId> {
        Ok(self.writer.allocate(THREAD, Request::plain(size))?)
    }

    fn free(&mut self, object: ObjectId) -> Result<()> {
        Ok(self.writer.free(THREAD, object)?)
    }

    /// A write that gives a file a new buffer, in place of `old`.
    fn grow(&mut self, old: Option<ObjectId>, bytes: u64) -> Result<ObjectId> {
        let iovec = self.allocate(IOVEC_BYTES)?;
        let buffer = self.writer.allocate(THREAD, Request::zeroed(bytes))?;
        old.into_iter().chain([iovec]).try_for_each(|object| self.free(object))?;
        Ok(buffer)
    }

    fn commit(&mut self, database_bytes: u64) -> Result<()> {
        let [node, name] = JOURNAL_BYTES.map(|size| self.allocate(size));
        LEAKED_BYTES.into_iter().try_for_each(|size| self.allocate(size).map(drop))?;
        let journal = self.grow(None, BUFFER_STEP)?;
        for size in PASSING_BYTES {
            self.allocate(size).and_then(|object| self.free(object))?;
        }
        if database_bytes > self.buffer_bytes {
            self.buffer_bytes = database_bytes.next_multiple_of(BUFFER_STEP);
            self.database = self.grow(Some(self.database), self.buffer_bytes)?;
        }
        [journal, name?, node?].into_iter().try_for_each(|object| self.free(object))
    }
}

/// The database is taken to grow evenly over the `transactions`.
pub(super) fn add_file_system(
    sqlite: &Trace,
    transactions: u64,
    database_bytes: u64,
    path: &Path,
) -> Result<Trace> {
    let mut writer =
        TraceWriter::create(path, &Origin::new(sqlite.origin().command.clone(), "generated"))?;
    let database = writer.allocate(THREAD, Request::zeroed(BUFFER_STEP))?;
    let mut files = FileSystem { writer, database, buffer_bytes: BUFFER_STEP };
    let (mut events, mut batch, mut copies, mut committed) =
        (sqlite.events(), Vec::new(), Vec::new(), 0);
    while events.read(4096, |event| batch.push(event))? > 0 {
        for event in batch.drain(..) {
            match event {
                Event::Allocate { object, request, .. } => {
                    copies.resize(copies.len().max(object.0 as usize + 1), object);
                    copies[object.0 as usize] = files.writer.allocate(THREAD, request)?;
                    if PAGE_SET_BYTES.contains(&request.size) && committed < transactions {
                        committed += 1;
                        files.commit(database_bytes * committed / transactions)?;
                    }
                }
                Event::Reallocate { object, size, .. } => {
                    files.writer.reallocate(THREAD, copies[object.0 as usize], size)?
                }
                Event::Free { object, .. } => files.free(copies[object.0 as usize])?,
                _ => {}
            }
        }
    }
    ensure!(
        committed == transactions,
        "only {committed} of SQLite's {transactions} transactions were recognised"
    );
    files.writer.finish()?;
    Ok(Trace::open(path)?)
}
