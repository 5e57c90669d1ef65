//! Reads a guest's stream, as `guest/heapsmith_guest.c` describes it, into raw records.

use std::io::{self, BufRead, ErrorKind, Read};

use heapsmith_trace::Module;

use super::boot::Stage;
use super::pages::{PAGE_BYTES, Runs};
use super::stream::MOST_FRAMES;
use crate::ring::{Kind, Record};

const MAGIC: [u8; 4] = *b"HSG1";
const HELLO: u8 = 0;
const MALLOC: u8 = 1;
const CALLOC: u8 = 2;
const REALLOC: u8 = 3;
const FREE: u8 = 4;
const STACK: u8 = 5;
const PAGES: u8 = 6;
const FREE_PAGES: u8 = 7;
const STAGE: u8 = 8;
const LIMIT_BYTES: u64 = 1 << 46;
const STACK_SLOTS: u64 = 4096;
/// A raw frame has 48 bits of address, under the number of its module.
const ADDRESS_BITS: u32 = 48;
/// The kernel is two modules, for either half of the address space. These are the bits above.
const HALVES: [u64; 2] = [0, u64::MAX << ADDRESS_BITS];

pub(super) struct Decoder<'a> {
    pub source: Box<dyn BufRead + 'a>,
    check: u8,
    last_address: u64,
    /// By slot: a hash for its latest stack, whose top bits are the slot.
    hashes: Vec<u64>,
    runs: Runs,
}

/// A raw record with its text.
pub(super) type Decoded = (Record, Vec<u8>);

/// What one of the guest's records says.
pub(super) enum Message {
    Stack(Decoded),
    Call(Vec<Record>),
    Reached(Stage),
}

fn garbage(what: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, what)
}

fn record(kind: Kind, address: u64, size: u64, stack: u64) -> Record {
    Record { kind, thread: 0, address, size, stack, align_log2: 0 }
}

/// Those that must precede any stack.
pub(super) fn module_records(kernel: &Module) -> [Decoded; 2] {
    let build_id = hex::decode(&kernel.build_id).unwrap_or_default();
    [0, 1].map(|half| {
        let number = (build_id.len() as u64) << 32 | half as u64;
        (
            record(Kind::Module, HALVES[half].wrapping_neg(), 0, number),
            [&build_id, kernel.path.as_bytes()].concat(),
        )
    })
}

impl Read for Decoder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.check = buffer[..count].iter().fold(self.check, |check, &byte| {
            check.wrapping_mul(33).wrapping_add(byte).wrapping_add(1)
        });
        Ok(count)
    }
}

impl<'a> Decoder<'a> {
    pub fn new(source: impl BufRead + 'a) -> Self {
        Self {
            source: Box::new(source),
            check: 0,
            last_address: 0,
            hashes: (0..STACK_SLOTS).map(|slot| slot << ADDRESS_BITS).collect(),
            runs: Runs::default(),
        }
    }

    /// The ring's address and size, which are 0 if it uses the port.
    pub fn greeting(&mut self) -> io::Result<(u64, u64)> {
        for expected in MAGIC.into_iter().chain([HELLO]) {
            if self.byte()? != expected {
                return Err(garbage("it does not start as heapsmith's tracing library does"));
            }
        }
        let ring = (self.number()?, self.number()?);
        self.end_record().map(|()| ring)
    }

    /// Nothing at the end of the stream.
    pub fn next(&mut self) -> io::Result<Option<Message>> {
        if self.source.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let message = match self.byte()? {
            FREE => Message::Call(vec![record(Kind::Free, self.address()?, 0, 0)]),
            STACK => Message::Stack(self.stack()?),
            kind @ (MALLOC | CALLOC | REALLOC | PAGES | FREE_PAGES | STAGE) => self.report(kind)?,
            _ => return Err(garbage("a record is of no known kind")),
        };
        self.end_record().map(|()| Some(message))
    }

    /// All these kinds have the same four numbers.
    fn report(&mut self, kind: u8) -> io::Result<Message> {
        let (address, size, detail, stack) =
            (self.address()?, self.number()?, self.number()?, *self.hash()?);
        if (size | if kind == MALLOC { detail } else { 0 }) >= LIMIT_BYTES {
            return Err(garbage("a size or an alignment is impossible"));
        }
        let align_log2 = detail.min(LIMIT_BYTES).next_power_of_two().ilog2() as u8;
        let pages = || match address.checked_add(size * PAGE_BYTES) {
            Some(end) if size < LIMIT_BYTES / PAGE_BYTES => Ok(address..end),
            _ => Err(garbage("a number of pages is impossible")),
        };
        Ok(Message::Call(match kind {
            MALLOC => vec![Record { align_log2, ..record(Kind::Malloc, address, size, stack) }],
            CALLOC => vec![record(Kind::Calloc, address, size, stack)],
            REALLOC => vec![
                record(Kind::ReallocBegin, detail, 0, 0),
                record(Kind::ReallocEnd, address, size, stack),
            ],
            PAGES => vec![self.runs.allocate(pages()?, stack)],
            FREE_PAGES => self.runs.free(pages()?),
            _ => {
                let stage = Stage::from_repr(size as usize);
                return stage.map(Message::Reached).ok_or_else(|| garbage("a stage is unknown"));
            }
        }))
    }

    fn stack(&mut self) -> io::Result<Decoded> {
        let hash = self.hash()?;
        *hash += 1;
        let (hash, depth) = (*hash, self.number()?);
        if !(1..=MOST_FRAMES.into()).contains(&depth) {
            return Err(garbage("a stack has no frames or too many"));
        }
        let mut frames = Vec::new();
        for _ in 0..depth {
            // A return address is just past the call.
            let call = self.address()?.wrapping_sub(1);
            frames.extend((call >> 63 << ADDRESS_BITS | call & !HALVES[1]).to_ne_bytes());
        }
        Ok((record(Kind::Stack, 0, 0, hash), frames))
    }

    fn hash(&mut self) -> io::Result<&mut u64> {
        let slot = self.number()? as usize;
        self.hashes.get_mut(slot).ok_or_else(|| garbage("a stack's number is too high"))
    }

    fn byte(&mut self) -> io::Result<u8> {
        let mut byte = [0];
        self.read_exact(&mut byte).map(|()| byte[0])
    }

    fn number(&mut self) -> io::Result<u64> {
        unsigned_varint::io::read_u64(self).map_err(|error| match error {
            unsigned_varint::io::ReadError::Io(error) => error,
            _ => garbage("a number is malformed"),
        })
    }

    fn address(&mut self) -> io::Result<u64> {
        self.last_address ^= self.number()?;
        Ok(self.last_address)
    }

    fn end_record(&mut self) -> io::Result<()> {
        let expected = self.check;
        if self.byte()? == expected {
            Ok(())
        } else {
            Err(garbage("a record's check byte is wrong"))
        }
    }
}
