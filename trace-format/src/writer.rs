//! Appends events to a new trace.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::accesses::{AccessEncoder, OUTSIDE_OBJECT};
use crate::codec::{Encoder, UNDEFINED_STACK};
use crate::container::{self, ACCESSES, ALLOCATOR, CHUNK_TARGET_BYTES, EVENTS, ORIGIN, SUMMARY};
use crate::ledger::{NO_MEMORY, Violation};
use crate::stack_codec::StackEncoder;
use crate::{
    Access, Error, MappingId, Miss, ObjectId, Origin, Problem, Request, StackId, StackTable,
    StagedFile, Summary, ThreadId,
};

enum Output {
    Staged(StagedFile),
    InPlace(File),
}

impl Output {
    fn file(&self) -> &File {
        match self {
            Self::Staged(staged) => staged.file(),
            Self::InPlace(file) => file,
        }
    }
}

/// Writes a trace. Unless it is made [`in_place`](Self::in_place), nothing appears at the
/// destination until [`finish`](Self::finish).
pub struct TraceWriter {
    path: PathBuf,
    origin: Origin,
    output: Option<Output>,
    encoder: Encoder,
    accesses: AccessEncoder,
    stacks: StackTable,
    stack_encoder: StackEncoder,
    unwritten_allocator: Option<String>,
}

impl TraceWriter {
    /// Starts a trace that will be stored at `path`.
    pub fn create(path: &Path, origin: &Origin) -> Result<Self, Error> {
        let mut writer = Self::deferred(path, origin);
        writer.flush()?;
        Ok(writer)
    }

    /// As [`create`](Self::create), but touches no file until there is a chunk to write.
    pub fn deferred(path: &Path, origin: &Origin) -> Self {
        Self {
            path: path.to_owned(),
            origin: origin.clone(),
            output: None,
            encoder: Encoder::default(),
            accesses: AccessEncoder::default(),
            stacks: StackTable::default(),
            stack_encoder: StackEncoder::default(),
            unwritten_allocator: None,
        }
    }

    /// Starts a trace in `file`, which is empty, and which errors call `path`. If the writer is
    /// dropped, fails or is killed, the file opens as truncated.
    pub fn in_place(file: File, path: &Path, origin: &Origin) -> Result<Self, Error> {
        let mut writer = Self::deferred(path, origin);
        writer.output =
            Some(writer.start(Output::InPlace(file)).map_err(|error| writer.unwritable(error))?);
        Ok(writer)
    }

    /// Where modules, frames and stacks get the ids that events use.
    pub fn stacks(&mut self) -> &mut StackTable {
        &mut self.stacks
    }

    /// Records an allocation and names the new object.
    pub fn allocate(&mut self, thread: ThreadId, request: Request) -> Result<ObjectId, Error> {
        self.allocate_from(StackId::NONE, thread, request)
    }

    /// As [`allocate`](Self::allocate), with the caller's stack.
    #[inline]
    pub fn allocate_from(
        &mut self,
        stack: StackId,
        thread: ThreadId,
        request: Request,
    ) -> Result<ObjectId, Error> {
        self.append_from(stack, |encoder| encoder.allocate(thread, request))
    }

    /// Records that a live object now has `size` bytes.
    pub fn reallocate(
        &mut self,
        thread: ThreadId,
        object: ObjectId,
        size: u64,
    ) -> Result<(), Error> {
        self.reallocate_from(StackId::NONE, thread, object, size)
    }

    /// As [`reallocate`](Self::reallocate), with the caller's stack.
    pub fn reallocate_from(
        &mut self,
        stack: StackId,
        thread: ThreadId,
        object: ObjectId,
        size: u64,
    ) -> Result<(), Error> {
        self.append_from(stack, |encoder| encoder.reallocate(thread, object, size))
    }

    /// Records the end of a live object.
    #[inline]
    pub fn free(&mut self, thread: ThreadId, object: ObjectId) -> Result<(), Error> {
        self.append(|encoder| encoder.free(thread, object))
    }

    /// Records an [`Event::Map`](crate::Event::Map) and names the new mapping.
    pub fn map(
        &mut self,
        stack: StackId,
        thread: ThreadId,
        size: u64,
        reserved: bool,
    ) -> Result<MappingId, Error> {
        self.append_from(stack, |encoder| encoder.map(thread, size, reserved))
    }

    /// Divides a mapping after `at` bytes, and names the second part.
    pub fn split(
        &mut self,
        thread: ThreadId,
        mapping: MappingId,
        at: u64,
    ) -> Result<MappingId, Error> {
        self.append(|encoder| encoder.split(thread, mapping, at))
    }

    /// Records that a live mapping now has `size` bytes.
    pub fn remap(&mut self, thread: ThreadId, mapping: MappingId, size: u64) -> Result<(), Error> {
        self.append(|encoder| encoder.remap(thread, mapping, size))
    }

    /// Records the end of a live mapping.
    pub fn unmap(&mut self, thread: ThreadId, mapping: MappingId) -> Result<(), Error> {
        self.append(|encoder| encoder.unmap(thread, mapping))
    }

    /// Records that this long has passed since the start. A time before the latest counts as that.
    pub fn reach_time(&mut self, microseconds: u64) -> Result<(), Error> {
        match self.summary().duration_microseconds {
            Some(latest) if microseconds <= latest => Ok(()),
            latest => self.append(|encoder| encoder.pass_time(microseconds - latest.unwrap_or(0))),
        }
    }

    /// The same, unless too little has passed to be worth storing: 0.1 ms at first, and 10 ms once
    /// the trace is 100 s long.
    #[inline]
    pub fn reach_time_coarsely(&mut self, microseconds: u64) -> Result<(), Error> {
        let latest = self.summary().duration_microseconds.unwrap_or(0);
        let is_due = microseconds >= latest + (latest / 10_000).clamp(100, 10_000);
        if is_due { self.reach_time(microseconds) } else { Ok(()) }
    }

    /// Records the end of a thread that has appeared.
    pub fn end_thread(&mut self, thread: ThreadId) -> Result<(), Error> {
        self.append(|encoder| encoder.end_thread(thread))
    }

    /// Records memory accesses that `thread` made after the latest call.
    pub fn access(&mut self, thread: ThreadId, mut accesses: &[Access]) -> Result<(), Error> {
        if !accesses.iter().all(|&access| self.encoder.ledger.holds(access)) {
            return Err(Problem::Invalid(OUTSIDE_OBJECT).in_file(&self.path));
        }
        while !accesses.is_empty() {
            if thread.0 >= self.summary().threads {
                self.append(|encoder| encoder.switch_to(thread))?;
            }
            if self.accesses.room() == 0 {
                self.flush()?;
            }
            let fitting;
            (fitting, accesses) = accesses.split_at(self.accesses.room().min(accesses.len()));
            let summary = &mut self.encoder.ledger.summary;
            summary.accesses += fitting.len() as u64;
            self.accesses.add(summary.calls(), thread, fitting);
        }
        Ok(())
    }

    /// Notes a gap in the accesses, in which sampling left out this many.
    pub fn skip_accesses(&mut self, count: u64) {
        for total in [&mut self.encoder.ledger.summary.skipped_accesses, &mut self.accesses.skipped]
        {
            *total = total.saturating_add(count);
        }
    }

    /// Counts a call on a block whose allocation was not seen.
    pub fn count_unknown_block(&mut self) {
        self.count_unknown_blocks(1);
    }

    /// Counts several such calls.
    pub fn count_unknown_blocks(&mut self, calls: u64) {
        let count = &mut self.encoder.ledger.summary.unknown_blocks;
        *count = count.saturating_add(calls);
    }

    /// Notes that the program went on past the end of the trace.
    pub fn mark_truncated(&mut self) {
        self.encoder.ledger.summary.truncated = true;
    }

    /// Notes that the trace does not show the program's heap.
    pub fn mark_missed(&mut self, miss: Miss) {
        self.encoder.ledger.summary.missed = Some(miss);
    }

    /// Sets [`Summary::written_percent`].
    pub fn set_written_percent(&mut self, by_size: std::collections::BTreeMap<u64, u8>) {
        self.encoder.ledger.summary.written_percent = by_size;
    }

    /// Sets [`Summary::allocator`].
    pub fn set_allocator(&mut self, library: Option<String>) {
        self.unwritten_allocator.clone_from(&library);
        self.encoder.ledger.summary.allocator = library;
    }

    /// What is being recorded.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// Brings what is known of an object into the processor's cache. Any id may be given.
    #[inline]
    pub fn prefetch(&self, object: ObjectId) {
        self.encoder.prefetch(object);
    }

    /// Totals so far.
    pub fn summary(&self) -> &Summary {
        &self.encoder.ledger.summary
    }

    /// Writes out what has been recorded so far. That also happens by itself, chunk by chunk.
    pub fn flush(&mut self) -> Result<(), Error> {
        self.write_pending().map_err(|error| self.unwritable(error))
    }

    /// Completes the trace and moves it into place.
    pub fn finish(mut self) -> Result<Summary, Error> {
        self.complete_file().map_err(|error| self.unwritable(error))?;
        Ok(self.encoder.ledger.summary)
    }

    fn unwritable(&self, error: io::Error) -> Error {
        Problem::Write(error).in_file(&self.path)
    }

    #[inline]
    fn append<T>(
        &mut self,
        encode: impl FnOnce(&mut Encoder) -> Result<T, Violation>,
    ) -> Result<T, Error> {
        if self.encoder.bytes.len() >= CHUNK_TARGET_BYTES {
            self.flush()?;
        }
        encode(&mut self.encoder).map_err(|rule| {
            if rule == NO_MEMORY { Problem::OutOfMemory } else { Problem::Invalid(rule) }
                .in_file(&self.path)
        })
    }

    #[inline]
    fn append_from<T>(
        &mut self,
        stack: StackId,
        encode: impl FnOnce(&mut Encoder) -> Result<T, Violation>,
    ) -> Result<T, Error> {
        let defined = self.stacks.call_stacks().stack_count();
        self.append(|encoder| {
            if stack.0 as usize >= defined {
                return Err(UNDEFINED_STACK);
            }
            encoder.use_stack(stack);
            encode(encoder)
        })
    }

    fn start(&self, output: Output) -> io::Result<Output> {
        let mut bytes = container::header(0);
        container::write_chunk(&mut bytes, ORIGIN, &serde_json::to_vec(&self.origin)?)?;
        output.file().write_all(&bytes)?;
        Ok(output)
    }

    /// Definitions go first, so that a file that ends at any chunk has all that it refers to.
    fn write_pending(&mut self) -> io::Result<()> {
        let output = match self.output.take() {
            Some(output) => output,
            None => self.start(Output::Staged(StagedFile::create(&self.path)?))?,
        };
        let mut file = self.output.insert(output).file();
        if let Some(library) = self.unwritten_allocator.take() {
            container::write_chunk(&mut file, ALLOCATOR, library.as_bytes())?;
        }
        self.stack_encoder.write_new(&mut self.stacks, &mut file)?;
        if !self.encoder.bytes.is_empty() {
            container::write_chunk(&mut file, EVENTS, &self.encoder.bytes)?;
            self.encoder.bytes.clear();
        }
        if !self.accesses.is_empty() {
            container::write_chunk(&mut file, ACCESSES, &self.accesses.take())?;
        }
        Ok(())
    }

    fn complete_file(&mut self) -> io::Result<()> {
        self.write_pending()?;
        let output = self.output.take().expect("writing starts the file");
        let mut file = output.file();
        let offset = file.stream_position()?;
        container::write_chunk(&mut file, SUMMARY, &serde_json::to_vec(self.summary())?)?;
        file.write_all_at(&container::header(offset), 0)?;
        match output {
            Output::Staged(staged) => staged.commit(),
            Output::InPlace(_) => Ok(()),
        }
    }
}
