//! The text that `export` writes. Its ids are only labels, so a script may drop or add lines.

use rustc_hash::FxHashMap;

use super::fault::push;
use super::fields::{decimal, first_word, hex, numbers};
use super::heap::{Call, Heap, NULL};
use super::{Fault, Parser, Session};
use crate::export::{SIGNATURE, VERSION};
use crate::stacks::MAX_LOCATIONS_PER_FRAME;
use crate::{Access, Frame, FrameId, Location, MappingId, Module, ModuleId, StackId, StackTable};

const MALFORMED: Fault = Fault::Malformed("a line as `heapsmith export` writes it");
const UNDEFINED: &str = "it refers to something that no earlier line defines";

/// The tables' ids by those in the text. What did not fit has none.
#[derive(Default)]
pub(super) struct Exported {
    modules: Vec<Option<ModuleId>>,
    frames: Vec<Option<FrameId>>,
    /// From stack 1 on.
    stacks: Vec<StackId>,
    mappings: FxHashMap<u64, MappingId>,
    /// The latest frame's, until a line of another kind.
    locations: Vec<Location>,
    has_ended: bool,
}

pub(super) fn starts(line: &str) -> bool {
    first_word(line).0 == SIGNATURE
}

impl Parser for Exported {
    fn line(&mut self, line: &str, session: &mut Session) -> Result<(), Fault> {
        let (record, rest) = first_word(line);
        if self.has_ended {
            return Err("it follows the `end` line".into());
        }
        if record != "location" {
            self.name_frame(session);
        }
        match record {
            SIGNATURE if decimal(rest).ok_or(MALFORMED)? > VERSION => {
                return Err("this version of the text needs a newer heapsmith".into());
            }
            SIGNATURE => {}
            "origin" => {
                session.start_from(None, &serde_json::from_str(rest).map_err(|_| MALFORMED)?)?;
            }
            "module" | "frame" | "location" | "stack" => {
                self.define(record, rest, session.heap()?.writer.stacks())?;
            }
            "malloc" | "calloc" | "memalign" | "realloc" | "free" => {
                self.call(record, rest, session.heap()?)?;
            }
            "map" | "reserve" | "split" | "remap" | "unmap" => {
                self.change_mapping(record, rest, session.heap()?)?;
            }
            "read" | "write" => access(record == "write", rest, session.heap()?)?,
            "time" => session.heap()?.writer.reach_time(decimal(rest).ok_or(MALFORMED)?)?,
            "exit" => session.heap()?.end_thread(decimal(rest).ok_or(MALFORMED)?)?,
            "skip" => session.heap()?.writer.skip_accesses(decimal(rest).ok_or(MALFORMED)?),
            "unknown_blocks" => {
                session.heap()?.writer.count_unknown_blocks(decimal(rest).ok_or(MALFORMED)?);
            }
            "missed" => {
                let miss = serde_json::from_str(rest).map_err(|_| MALFORMED)?;
                session.heap()?.writer.mark_missed(miss);
            }
            "written_percent" => {
                let by_size = serde_json::from_str(rest).map_err(|_| MALFORMED)?;
                session.heap()?.writer.set_written_percent(by_size);
            }
            "allocator" => {
                let library = serde_json::from_str(rest).map_err(|_| MALFORMED)?;
                session.heap()?.writer.set_allocator(library);
            }
            "truncated" if rest.is_empty() => session.heap()?.writer.mark_truncated(),
            "end" if rest.is_empty() => self.has_ended = session.heap().map(|_| true)?,
            _ => return Err(MALFORMED),
        }
        Ok(())
    }

    fn finish(&mut self, session: &mut Session) {
        self.name_frame(session);
        if !self.has_ended {
            session.truncate("the text has no `end` line".into());
        }
    }
}

impl Exported {
    fn define(&mut self, record: &str, rest: &str, table: &mut StackTable) -> Result<(), Fault> {
        let (id, rest) = first_word(rest);
        let (second, last) = first_word(rest);
        let expected_id = match record {
            "module" => self.modules.len(),
            "frame" => self.frames.len(),
            "location" => self.frames.len().checked_sub(1).ok_or(UNDEFINED)?,
            _ => self.stacks.len() + 1,
        };
        if last.is_empty() {
            return Err(MALFORMED);
        }
        if decimal(id).ok_or(MALFORMED)? != expected_id as u64 {
            return Err(Fault::Refused(format!("it is out of order: expected {expected_id}")));
        }
        table.reserve()?;
        match record {
            "module" => {
                let (path, build_id) = two_strings(rest).ok_or(MALFORMED)?;
                push(&mut self.modules, table.module(Module { path, build_id }))
            }
            "frame" => {
                let (module, offset) = decimal(second).zip(hex(last)).ok_or(MALFORMED)?;
                let module = *self.modules.get(module as usize).ok_or(UNDEFINED)?;
                let frame = module.and_then(|module| table.frame(Frame { module, offset }));
                push(&mut self.frames, frame)
            }
            "location" => {
                let (line, (file, function)) =
                    second.parse().ok().zip(two_strings(last)).ok_or(MALFORMED)?;
                if self.locations.len() == MAX_LOCATIONS_PER_FRAME {
                    return Err("a frame's locations are over the limit of 64".into());
                }
                push(&mut self.locations, Location { function, file, line })
            }
            _ => {
                let [inner, caller] = numbers(rest, decimal).ok_or(MALFORMED)?;
                let mut frames = table.call_stacks().frames_of(self.stack(inner)?);
                frames.extend(*self.frames.get(caller as usize).ok_or(UNDEFINED)?);
                push(&mut self.stacks, table.stack(frames))
            }
        }
    }

    fn name_frame(&mut self, session: &mut Session) {
        let locations = std::mem::take(&mut self.locations);
        if !locations.is_empty()
            && let (Some(&Some(frame)), Ok(heap)) = (self.frames.last(), session.heap())
        {
            heap.writer.stacks().name(frame, locations);
        }
    }

    fn stack(&self, id: u64) -> Result<StackId, Fault> {
        let Some(index) = id.checked_sub(1) else { return Ok(StackId::NONE) };
        Ok(*self.stacks.get(index as usize).ok_or(UNDEFINED)?)
    }

    fn call(&self, record: &str, rest: &str, heap: &mut Heap) -> Result<(), Fault> {
        let [thread, object, size, stack, last] = match record {
            "free" => numbers(rest, decimal).map(|[a, b, c]| [a, b, c, 0, 0]),
            "malloc" | "calloc" => numbers(rest, decimal).map(|[a, b, c, d]| [a, b, c, d, 0]),
            _ => numbers(rest, decimal),
        }
        .ok_or(MALFORMED)?;
        // Object 0 must not be taken for the null pointer.
        let address = object.checked_add(1).ok_or(MALFORMED)?;
        let (call, result) = match record {
            "malloc" => (Call::malloc(size), address),
            "calloc" => (Call::calloc(1, size), address),
            "memalign" => (Call::memalign(last, size), address),
            "realloc" => (Call::Reallocate { address, size }, address),
            _ => (Call::Free { address }, NULL),
        };
        heap.add(thread, self.stack(stack)?, call, result)
    }

    fn change_mapping(&mut self, record: &str, rest: &str, heap: &mut Heap) -> Result<(), Fault> {
        let [thread, label, size, last] = match record {
            "remap" | "unmap" => numbers(rest, decimal).map(|[a, b, c]| [a, b, c, 0]),
            _ => numbers(rest, decimal),
        }
        .ok_or(MALFORMED)?;
        let (thread, writer) = (heap.thread(thread)?, &mut heap.writer);
        let known = self.mappings.get(&label).copied().ok_or("that mapping is not live");
        let (label, mapping) = match record {
            "remap" => return Ok(writer.remap(thread, known?, size)?),
            "unmap" => {
                self.mappings.remove(&label);
                return Ok(writer.unmap(thread, known?)?);
            }
            "split" => (last, writer.split(thread, known?, size)?),
            _ => (label, writer.map(self.stack(last)?, thread, size, record == "reserve")?),
        };
        self.mappings.try_reserve(1)?;
        self.mappings.insert(label, mapping).map_or(Ok(()), |_| Err("that mapping is live".into()))
    }
}

fn access(is_write: bool, fields: &str, heap: &mut Heap) -> Result<(), Fault> {
    let (thread, rest) = first_word(fields);
    let (label, rest) = first_word(rest);
    let (thread, [size, offset]) = decimal(thread).zip(numbers(rest, decimal)).ok_or(MALFORMED)?;
    let object = match label {
        "-" => None,
        _ => {
            let address = decimal(label).and_then(|label| label.checked_add(1)).ok_or(MALFORMED)?;
            Some(heap.object_at(address).ok_or("that object is not live")?)
        }
    };
    let access = Access::new(object, offset, size, is_write)
        .ok_or("an access has 1 to 64 bytes, at an offset below 2^48")?;
    let thread = heap.thread(thread)?;
    Ok(heap.writer.access(thread, &[access])?)
}

fn two_strings(text: &str) -> Option<(String, String)> {
    let mut strings = serde_json::Deserializer::from_str(text).into_iter();
    let pair = (strings.next()?.ok()?, strings.next()?.ok()?);
    strings.next().is_none().then_some(pair)
}
