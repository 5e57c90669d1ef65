//! Appends events to a new trace.

use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::codec::Encoder;
use crate::container::{self, EVENTS, ORIGIN, SUMMARY};
use crate::ledger::Violation;
use crate::{Error, ObjectId, Origin, Problem, Request, StagedFile, Summary, ThreadId};

const CHUNK_TARGET_BYTES: usize = 512 << 10;

/// Writes a trace. Nothing appears at the destination until [`finish`](Self::finish).
pub struct TraceWriter {
    path: PathBuf,
    staged: StagedFile,
    encoder: Encoder,
}

impl TraceWriter {
    /// Starts a trace that will be stored at `path`.
    pub fn create(path: &Path, origin: &Origin) -> Result<Self, Error> {
        let start = || -> io::Result<StagedFile> {
            let staged = StagedFile::create(path)?;
            staged.file().write_all(&container::header(0))?;
            container::write_chunk(&mut staged.file(), ORIGIN, &serde_json::to_vec(origin)?)?;
            Ok(staged)
        };
        let staged = start().map_err(|error| Problem::Write(error).in_file(path))?;
        Ok(Self { path: path.to_owned(), staged, encoder: Encoder::default() })
    }

    /// Records an allocation and names the new object.
    pub fn allocate(&mut self, thread: ThreadId, request: Request) -> Result<ObjectId, Error> {
        self.append(|encoder| encoder.allocate(thread, request))
    }

    /// Records that a live object now has `size` bytes.
    pub fn reallocate(
        &mut self,
        thread: ThreadId,
        object: ObjectId,
        size: u64,
    ) -> Result<(), Error> {
        self.append(|encoder| encoder.reallocate(thread, object, size))
    }

    /// Records the end of a live object.
    pub fn free(&mut self, thread: ThreadId, object: ObjectId) -> Result<(), Error> {
        self.append(|encoder| encoder.free(thread, object))
    }

    /// Counts a call on a block whose allocation was not seen.
    pub fn count_unknown_block(&mut self) {
        self.encoder.ledger.summary.unknown_blocks += 1;
    }

    /// Notes that the program went on past the end of the trace.
    pub fn mark_truncated(&mut self) {
        self.encoder.ledger.summary.truncated = true;
    }

    /// Totals so far.
    pub fn summary(&self) -> &Summary {
        &self.encoder.ledger.summary
    }

    /// Completes the trace and moves it into place.
    pub fn finish(mut self) -> Result<Summary, Error> {
        self.write_events()?;
        let summary = self.encoder.ledger.summary;
        let complete = |staged: StagedFile| -> io::Result<()> {
            let mut file = staged.file();
            let offset = file.stream_position()?;
            container::write_chunk(&mut file, SUMMARY, &serde_json::to_vec(&summary)?)?;
            file.write_all_at(&container::header(offset), 0)?;
            staged.commit()
        };
        complete(self.staged).map_err(|error| Problem::Write(error).in_file(&self.path))?;
        Ok(summary)
    }

    fn append<T>(
        &mut self,
        encode: impl FnOnce(&mut Encoder) -> Result<T, Violation>,
    ) -> Result<T, Error> {
        if self.encoder.bytes.len() >= CHUNK_TARGET_BYTES {
            self.write_events()?;
        }
        encode(&mut self.encoder).map_err(|rule| Problem::Invalid(rule).in_file(&self.path))
    }

    fn write_events(&mut self) -> Result<(), Error> {
        container::write_chunk(&mut self.staged.file(), EVENTS, &self.encoder.bytes)
            .map_err(|error| Problem::Write(error).in_file(&self.path))?;
        self.encoder.bytes.clear();
        Ok(())
    }
}
