//! heaptrack's files. Interpreted ones define kinds with `a SIZE TRACE`, which `+ KIND` and
//! `- KIND` use. Raw ones have `+ SIZE TRACE POINTER` and `- POINTER`. All numbers are hex.

mod code;

use self::code::Code;
use super::fault::push;
use super::fields::{first_word, hex, numbers};
use super::heap::{Call, NULL};
use super::{Fault, Parser, Session};
use crate::{ObjectId, Request, StackId};

const NEWEST_VERSION: u64 = 3;
const MALFORMED: Fault = Fault::Malformed("one of heaptrack's records, with hexadecimal fields");
const UNDEFINED: &str = "it refers to something that no earlier line defines";

struct Kind {
    size: u64,
    stack: StackId,
    live: Vec<ObjectId>,
}

#[derive(Default)]
pub(super) struct Heaptrack {
    version: Option<u64>,
    /// Nothing has been read since the command, whose arguments may hold line breaks.
    in_command: bool,
    code: Code,
    kinds: Vec<Kind>,
}

pub(super) fn starts(line: &str) -> bool {
    matches!(first_word(line), ("v", rest) if hex(first_word(rest).0).is_some())
}

impl Parser for Heaptrack {
    fn line(&mut self, line: &str, session: &mut Session) -> Result<(), Fault> {
        let (record, rest) = first_word(line);
        match self.record(record, rest, session) {
            Err(Fault::Malformed(_)) if self.in_command => Ok(()),
            outcome => {
                self.in_command =
                    record == "X" || (self.in_command && record != "I" && record != "+");
                outcome
            }
        }
    }

    fn finish(&mut self, session: &mut Session) {
        let mut remark =
            "heaptrack logs no threads, and a realloc as a free and a malloc".to_owned();
        if !self.kinds.is_empty() {
            remark += "; each free was matched to the newest live block of its size and stack";
        }
        session.remark(remark);
    }
}

impl Heaptrack {
    fn record(&mut self, record: &str, rest: &str, session: &mut Session) -> Result<(), Fault> {
        match record {
            "+" | "-" if self.kinds.is_empty() => self.call_by_address(record, rest, session),
            "+" | "-" => self.call_by_kind(record, rest, session),
            "a" => {
                let [size, trace] = numbers(rest, hex).ok_or(MALFORMED)?;
                let stack = self.code.stack(trace, session.heap()?.writer.stacks())?;
                push(&mut self.kinds, Kind { size, stack, live: Vec::new() })
            }
            "t" => self.code.add_trace(rest, session.heap()?.writer.stacks()),
            "i" => self.code.add_instruction(rest, session.heap()?.writer.stacks()),
            "s" => self.code.add_string(self.whole_string(rest)?),
            "x" => {
                self.code.executable = self.whole_string(rest)?.to_owned();
                Ok(())
            }
            "m" => {
                let (path, segments) = match self.version {
                    Some(3..) => sized_string(rest).ok_or(MALFORMED)?,
                    _ => first_word(rest),
                };
                self.code.add_module(path, segments, session.heap()?.writer.stacks())
            }
            "X" => session.start(None, rest.split(' ').map(str::to_owned).collect()),
            "v" => self.set_version(rest),
            "c" => {
                let microseconds = hex(rest).ok_or(MALFORMED)?.saturating_mul(1000);
                // It counts milliseconds from its own start, not from its first reading.
                session.heap()?.read_clock(0)?;
                session.heap()?.read_clock(microseconds)
            }
            // Resident size, system, attachment and suppressions.
            "R" | "I" | "A" | "S" => Ok(()),
            _ => Err(MALFORMED),
        }
    }

    fn set_version(&mut self, rest: &str) -> Result<(), Fault> {
        let version = match first_word(rest).1 {
            "" => 0,
            version => hex(version).ok_or(MALFORMED)?,
        };
        if self.version.replace(version).is_some() {
            return Err("a second heaptrack file starts here; import each alone".into());
        }
        if version > NEWEST_VERSION {
            return Err("heaptrack's file versions are known up to 3".into());
        }
        Ok(())
    }

    /// Since version 3, a string's length precedes it. That is not held against the text, which
    /// may have been trimmed, or not have been UTF-8.
    fn whole_string<'a>(&self, rest: &'a str) -> Result<&'a str, Fault> {
        match (self.version, first_word(rest)) {
            (Some(3..), (length, text)) => hex(length).map(|_| text).ok_or(MALFORMED),
            _ => Ok(rest),
        }
    }

    fn call_by_address(
        &mut self,
        sign: &str,
        rest: &str,
        session: &mut Session,
    ) -> Result<(), Fault> {
        let heap = session.heap()?;
        if sign == "-" {
            let address = hex(rest).ok_or(MALFORMED)?;
            return heap.add(0, StackId::NONE, Call::Free { address }, NULL);
        }
        let [size, trace, result] = numbers(rest, hex).ok_or(MALFORMED)?;
        let stack = self.code.stack(trace, heap.writer.stacks())?;
        heap.add(0, stack, Call::malloc(size), result)
    }

    fn call_by_kind(&mut self, sign: &str, rest: &str, session: &mut Session) -> Result<(), Fault> {
        let index = hex(rest).ok_or(MALFORMED)?;
        let kind = self.kinds.get_mut(index as usize).ok_or(UNDEFINED)?;
        let heap = session.heap()?;
        let thread = heap.thread(0)?;
        if sign == "+" {
            let object =
                heap.writer.allocate_from(kind.stack, thread, Request::plain(kind.size))?;
            return push(&mut kind.live, object);
        }
        match kind.live.pop() {
            Some(object) => heap.writer.free(thread, object)?,
            None => heap.writer.count_unknown_block(),
        }
        Ok(())
    }
}

/// A string that its length precedes, and what follows it.
fn sized_string(text: &str) -> Option<(&str, &str)> {
    let (length, rest) = text.split_once(' ')?;
    let mut left = hex(length)?;
    let end = rest.char_indices().find_map(|(at, character)| {
        // What stood for a replacement character was most likely one byte.
        let bytes = if character == char::REPLACEMENT_CHARACTER { 1 } else { character.len_utf8() };
        let is_past = left == 0;
        left = left.saturating_sub(bytes as u64);
        is_past.then_some(at)
    });
    Some(rest.split_at(end.unwrap_or(rest.len())))
}
