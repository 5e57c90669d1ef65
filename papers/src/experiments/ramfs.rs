//! Adds to a trace of SQLite what Unikraft 0.4's file system allocated for it.
//!
//! The sizes come from `lib/vfscore` and `lib/ramfs` of that release, run under SQLite with a
//! counting malloc.

use std::path::Path;

use anyhow::Result;
use heapsmith_trace::{Event, ObjectId, Origin, Request, ThreadId, Trace, TraceWriter};

const THREAD: ThreadId = ThreadId(0);
/// Each transaction's journal leaks its vnode, dentry, path and file: `fchmod` keeps a reference.
const LEAKED_BYTES: [u64; 4] = [120, 136, 21, 80];
/// The journal's node and name, which are freed.
const JOURNAL_BYTES: [u64; 2] = [120, 20];
/// Each read or write copies its `iovec`. A transaction has about this many, and opens its folder.
const TRANSFERS: usize = 12;
const IOVEC_BYTES: u64 = 16;
const OPEN_FILE_BYTES: u64 = 80;
/// A file is one buffer, which is copied whenever it grows past a multiple of this.
const BUFFER_STEP: u64 = 4096;

/// Spreads the `transactions`, and the database's growth, evenly over the trace's calls.
pub(super) fn add_file_system(
    sqlite: &Trace,
    transactions: u64,
    database_bytes: u64,
    path: &Path,
) -> Result<Trace> {
    let mut writer =
        TraceWriter::create(path, &Origin::new(sqlite.origin().command.clone(), "generated"))?;
    let (mut events, mut batch) = (sqlite.events(), Vec::new());
    let mut copies: Vec<ObjectId> = Vec::new();
    let (mut database, mut buffer_bytes) =
        (writer.allocate(THREAD, Request::zeroed(BUFFER_STEP))?, BUFFER_STEP);
    let calls_by = |transaction: u64| sqlite.summary().calls() * transaction / transactions;
    for transaction in 0..transactions {
        events.read((calls_by(transaction + 1) - calls_by(transaction)) as usize, |event| {
            batch.push(event)
        })?;
        for event in batch.drain(..) {
            match event {
                Event::Allocate { object, request, .. } => {
                    copies.resize(copies.len().max(object.0 as usize + 1), object);
                    copies[object.0 as usize] = writer.allocate(THREAD, request)?;
                }
                Event::Reallocate { object, size, .. } => {
                    writer.reallocate(THREAD, copies[object.0 as usize], size)?
                }
                Event::Free { object, .. } => writer.free(THREAD, copies[object.0 as usize])?,
                _ => {}
            }
        }
        let [node, name] = JOURNAL_BYTES.map(|size| writer.allocate(THREAD, Request::plain(size)));
        for size in LEAKED_BYTES {
            writer.allocate(THREAD, Request::plain(size))?;
        }
        let journal = writer.allocate(THREAD, Request::zeroed(BUFFER_STEP))?;
        for size in [IOVEC_BYTES; TRANSFERS].into_iter().chain([OPEN_FILE_BYTES]) {
            let passing = writer.allocate(THREAD, Request::plain(size))?;
            writer.free(THREAD, passing)?;
        }
        let needed =
            (database_bytes * (transaction + 1) / transactions).next_multiple_of(BUFFER_STEP);
        if needed > buffer_bytes {
            let larger = writer.allocate(THREAD, Request::zeroed(needed))?;
            writer.free(THREAD, database)?;
            (database, buffer_bytes) = (larger, needed);
        }
        [journal, name?, node?].into_iter().try_for_each(|object| writer.free(THREAD, object))?;
    }
    writer.finish()?;
    Ok(Trace::open(path)?)
}
