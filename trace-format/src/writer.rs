//! Appends events to a new trace.

use std::io::{self, Seek};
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
    origin: Origin,
    staged: Option<StagedFile>,
    encoder: Encoder,
}

impl TraceWriter {
    /// Starts a trace that will be stored at `path`.
    pub fn create(path: &Path, origin: &Origin) -> Result<Self, Error> {
        let mut writer = Self::deferred(path, origin);
        writer.staged =
            Some(writer.start_file().map_err(|error| Problem::Write(error).in_file(path))?);
        Ok(writer)
    }

    /// As [`create`](Self::create), but touches no file until there is a chunk to write.
    pub fn deferred(path: &Path, origin: &Origin) -> Self {
        Self {
            path: path.to_owned(),
            origin: origin.clone(),
            staged: None,
            encoder: Encoder::default(),
        }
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

    /// What is being recorded.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// Totals so far.
    pub fn summary(&self) -> &Summary {
        &self.encoder.ledger.summary
    }

    /// Completes the trace and moves it into place.
    pub fn finish(mut self) -> Result<Summary, Error> {
        self.complete_file().map_err(|error| Problem::Write(error).in_file(&self.path))?;
        Ok(self.encoder.ledger.summary)
    }

    fn append<T>(
        &mut self,
        encode: impl FnOnce(&mut Encoder) -> Result<T, Violation>,
    ) -> Result<T, Error> {
        if self.encoder.bytes.len() >= CHUNK_TARGET_BYTES {
            self.write_events().map_err(|error| Problem::Write(error).in_file(&self.path))?;
        }
        encode(&mut self.encoder).map_err(|rule| Problem::Invalid(rule).in_file(&self.path))
    }

    fn start_file(&self) -> io::Result<StagedFile> {
        let staged = StagedFile::containing(&self.path, &container::header(0))?;
        container::write_chunk(&mut staged.file(), ORIGIN, &serde_json::to_vec(&self.origin)?)?;
        Ok(staged)
    }

    fn write_events(&mut self) -> io::Result<()> {
        let staged = self.staged.take().map_or_else(|| self.start_file(), Ok)?;
        container::write_chunk(
            &mut self.staged.insert(staged).file(),
            EVENTS,
            &self.encoder.bytes,
        )?;
        self.encoder.bytes.clear();
        Ok(())
    }

    fn complete_file(&mut self) -> io::Result<()> {
        self.write_events()?;
        let staged = self.staged.take().expect("writing events starts the file");
        let mut file = staged.file();
        let offset = file.stream_position()?;
        container::write_chunk(&mut file, SUMMARY, &serde_json::to_vec(self.summary())?)?;
        file.write_all_at(&container::header(offset), 0)?;
        staged.commit()
    }
}
