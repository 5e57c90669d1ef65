//! Opens a trace and streams its events.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use crate::access_reader::interleave;
use crate::codec::Decoder;
use crate::container::{
    self, ACCESSES, ALLOCATOR, Chunk, EVENTS, FRAMES, HEADER_BYTES, MODULES, NAMES, ORIGIN, STACKS,
    SUMMARY, Tag,
};
use crate::ledger::{Ledger, MAX_LIVE_OBJECTS, TOO_MANY_OBJECTS};
use crate::stack_codec::{StackDecoder, count_stacks};
use crate::{AccessBatch, Accesses, CallStacks, Error, Event, Origin, Problem, Share, Summary};

/// An open trace file.
#[derive(Debug)]
pub struct Trace {
    path: PathBuf,
    file: File,
    origin: Origin,
    summary: Summary,
    first_chunk: u64,
    /// Absent if the file has no end, in which case events run to its last whole chunk.
    summary_offset: Option<u64>,
    /// Where those ended when it was opened. A recording that goes on would differ from pass to pass.
    end_when_opened: Option<u64>,
    /// Events also end at a damaged chunk.
    salvaged: bool,
    /// It was opened by `salvage`, whether or not that found damage.
    tolerates_damage: bool,
    pub(crate) share: Option<Share>,
}

impl Trace {
    /// Opens a trace. One whose recording was interrupted opens as truncated; a finished one
    /// that has since lost its end is refused.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::load(path, false)
    }

    /// As [`open`](Self::open), but a cut or damaged file opens too, as truncated at the damage.
    pub fn salvage(path: &Path) -> Result<Self, Error> {
        Self::open(path)
            .and_then(|trace| trace.verify().map(|()| trace))
            .or_else(|_| Self::load(path, true))
            .map(|trace| Self { tolerates_damage: true, ..trace })
    }

    /// Opens another trace in the way that this one was opened.
    pub(crate) fn open_alike(&self, path: &Path) -> Result<Self, Error> {
        if self.tolerates_damage { Self::salvage(path) } else { Self::open(path) }
    }

    /// Another handle on the same trace.
    pub fn try_clone(&self) -> Result<Self, Error> {
        let file =
            self.file.try_clone().map_err(|error| Problem::Read(error).in_file(&self.path))?;
        let (origin, summary) = (self.origin.clone(), self.summary.clone());
        Ok(Self { path: self.path.clone(), file, origin, summary, ..*self })
    }

    /// The path that it was opened by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What was recorded.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The totals. Reading the events to their end checks these.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Starts a pass over the events.
    pub fn events(&self) -> Events<'_> {
        Events {
            trace: self,
            decoder: Decoder::new(),
            payload: Vec::new(),
            consumed: 0,
            chunk_offset: self.first_chunk,
            next_chunk: self.first_chunk,
        }
    }

    /// Starts a pass over the memory accesses.
    pub fn accesses(&self) -> Accesses<'_> {
        Accesses::new(self, self.first_chunk)
    }

    /// Reads the call stacks that the events refer to.
    pub fn call_stacks(&self) -> Result<CallStacks, Error> {
        let (mut decoder, mut offset) = (StackDecoder::default(), self.first_chunk);
        while let Some(chunk) = self
            .chunk_at(offset, |tag| tag != ACCESSES)
            .map_err(|problem| problem.in_file(&self.path))?
        {
            decoder
                .add(&chunk)
                .map_err(|reason| Problem::in_chunk(offset, reason).in_file(&self.path))?;
            offset = chunk.end;
        }
        Ok(decoder.stacks)
    }

    /// Reads every event, access and stack, to find damage anywhere in the file.
    pub fn verify(&self) -> Result<(), Error> {
        self.call_stacks()?;
        interleave(self, |_| Ok(()))
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.summary_offset.is_some()
    }

    /// Nothing at the end of the trace. In an unfinished one every chunk is read, so that all
    /// passes end at the same place.
    pub(crate) fn chunk_at(
        &self,
        offset: u64,
        wanted: impl Fn(Tag) -> bool,
    ) -> Result<Option<Chunk>, Problem> {
        if self.summary_offset.or(self.end_when_opened) == Some(offset) {
            return Ok(None);
        }
        let chunk = match container::read_chunk(&self.file, offset, |tag| {
            wanted(tag) || !self.is_finished()
        }) {
            Err(Problem::Cut) if self.summary_offset.is_none() => return Ok(None),
            Err(Problem::Corrupt { .. }) if self.salvaged => return Ok(None),
            chunk => chunk?,
        };
        match chunk.tag {
            // The writer can die between the summary and the header that points to it.
            EVENTS | MODULES | FRAMES | STACKS | NAMES | SUMMARY => Ok(Some(chunk)),
            tag if tag[0].is_ascii_lowercase() => Ok(Some(chunk)),
            tag => Err(Problem::TooNew(format!("a chunk of kind {}", tag.escape_ascii()))),
        }
    }

    fn load(path: &Path, salvaged: bool) -> Result<Self, Error> {
        let mut trace = Self::read_ends(path, salvaged).map_err(|problem| problem.in_file(path))?;
        if trace.summary_offset.is_none() {
            let mut events = trace.events();
            events.read(usize::MAX, |_| ())?;
            let end = events.next_chunk;
            trace.summary = Summary { truncated: true, ..events.decoder.ledger.summary };
            trace.end_when_opened = Some(end);
            let (mut accesses, mut batch) = (trace.accesses(), AccessBatch::default());
            while accesses.read(&mut batch)? {}
            (trace.summary.accesses, trace.summary.skipped_accesses) =
                (accesses.recorded, accesses.skipped);
        }
        Ok(trace)
    }

    fn read_ends(path: &Path, salvaged: bool) -> Result<Self, Problem> {
        let file = open_regular(path)?;
        let length = file.metadata().map_err(Problem::Read)?.len();
        let summary_offset = container::read_header(&file)?.filter(|_| !salvaged);
        let (origin, first_chunk) = read_json(&file, HEADER_BYTES, ORIGIN)?;
        let (summary, summary_offset) =
            match summary_offset.map(|offset| read_json::<Summary>(&file, offset, SUMMARY)) {
                Some(Ok((summary, end))) if end == length => (summary, summary_offset),
                Some(Ok((_, offset))) => {
                    return Err(Problem::Corrupt { offset, reason: "bytes follow its end" });
                }
                Some(Err(problem)) => return Err(problem),
                None => (Summary::default(), None),
            };
        if let Some(offset) = summary_offset
            && summary.allocations.saturating_sub(summary.frees) > MAX_LIVE_OBJECTS as u64
        {
            return Err(Problem::Corrupt { offset, reason: TOO_MANY_OBJECTS });
        }
        Ok(Self {
            path: path.to_owned(),
            file,
            origin,
            summary,
            first_chunk,
            summary_offset,
            end_when_opened: None,
            salvaged,
            tolerates_damage: false,
            share: None,
        })
    }
}

fn open_regular(path: &Path) -> Result<File, Problem> {
    // Checked first, because opening a pipe would wait for a writer.
    if !fs::metadata(path).map_err(Problem::Read)?.is_file() {
        return Err(Problem::Read(io::Error::other("it is not a regular file")));
    }
    File::open(path).map_err(Problem::Read)
}

/// Reads no more of the file than it must.
pub(crate) fn origin_at(path: &Path) -> Result<Origin, Problem> {
    Ok(read_json(&open_regular(path)?, HEADER_BYTES, ORIGIN)?.0)
}

fn read_json<T: DeserializeOwned>(file: &File, offset: u64, tag: Tag) -> Result<(T, u64), Problem> {
    let chunk = container::read_chunk(file, offset, |_| true)?;
    match serde_json::from_slice(&chunk.payload) {
        Ok(value) if chunk.tag == tag => Ok((value, chunk.end)),
        _ => Err(Problem::Corrupt { offset, reason: "its origin or summary is malformed" }),
    }
}

/// One pass over a trace. Every event that it yields is consistent with those before it.
pub struct Events<'a> {
    trace: &'a Trace,
    decoder: Decoder,
    payload: Vec<u8>,
    consumed: usize,
    chunk_offset: u64,
    next_chunk: u64,
}

impl Events<'_> {
    /// Also yields the events on the program's own mappings. Without this, every event is an
    /// allocator call, and counts towards [`Summary::calls`].
    pub fn with_mappings(mut self) -> Self {
        self.decoder.yields_mappings = true;
        self
    }

    /// Also yields the passing of time and the ends of threads.
    pub fn with_time(mut self) -> Self {
        self.decoder.yields_time = true;
        self
    }

    /// Passes the next `most` events to `visit`. Returns their number, which is less than `most`
    /// only at the end of the trace.
    pub fn read(&mut self, most: usize, mut visit: impl FnMut(Event)) -> Result<usize, Error> {
        let path = &self.trace.path;
        let mut count = 0;
        while count < most {
            if self.consumed == self.payload.len()
                && !self.advance().map_err(|problem| problem.in_file(path))?
            {
                break;
            }
            let mut rest = &self.payload[self.consumed..];
            count += self
                .decoder
                .decode(&mut rest, most - count, &mut visit)
                .map_err(|reason| Problem::in_chunk(self.chunk_offset, reason).in_file(path))?;
            self.consumed = self.payload.len() - rest.len();
        }
        Ok(count)
    }

    /// Requested bytes that are live after the events read so far.
    pub fn live_bytes(&self) -> u64 {
        self.decoder.ledger.live_bytes()
    }

    /// Allocator calls among the events read so far.
    pub fn calls(&self) -> u64 {
        self.decoder.ledger.summary.calls()
    }

    pub(crate) fn ledger(&self) -> &Ledger {
        &self.decoder.ledger
    }

    /// Loads the next chunk of events, if there is one.
    fn advance(&mut self) -> Result<bool, Problem> {
        while let Some(chunk) = self.trace.chunk_at(self.next_chunk, |tag| tag != ACCESSES)? {
            self.chunk_offset = std::mem::replace(&mut self.next_chunk, chunk.end);
            match chunk.tag {
                EVENTS => {
                    (self.payload, self.consumed) = (chunk.payload, 0);
                    return Ok(true);
                }
                STACKS => self.decoder.last_stack += count_stacks(&chunk.payload),
                ALLOCATOR => {
                    self.decoder.ledger.summary.allocator = String::from_utf8(chunk.payload).ok()
                }
                _ => {}
            }
        }
        if self.trace.summary_offset.is_some() {
            self.check_totals()?;
        }
        Ok(false)
    }

    fn check_totals(&self) -> Result<(), Problem> {
        let stated = &self.trace.summary;
        let counted = Summary {
            unknown_blocks: stated.unknown_blocks,
            truncated: stated.truncated,
            missed: stated.missed,
            written_percent: stated.written_percent.clone(),
            allocator: stated.allocator.clone(),
            accesses: stated.accesses,
            skipped_accesses: stated.skipped_accesses,
            ..self.decoder.ledger.summary
        };
        if counted != *stated {
            return Err(Problem::Corrupt {
                offset: self.next_chunk,
                reason: "its events do not add up to its summary",
            });
        }
        Ok(())
    }
}
