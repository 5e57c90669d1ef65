//! Turns bytes into events and checks them.

use super::*;
use crate::ledger::Ledger;
use crate::mappings::Mappings;
use crate::varint::take;
use crate::{Event, MappingId, ObjectId, Request, StackId, ThreadId};

pub(crate) struct Decoder {
    pub ledger: Ledger,
    /// The highest id that the chunks so far have defined.
    pub last_stack: u64,
    pub yields_mappings: bool,
    pub yields_time: bool,
    /// The latest allocations, indexed by allocation count.
    young: Box<[ObjectId; YOUNG_OBJECTS as usize]>,
    thread: ThreadId,
    stack: StackId,
    last_old_object: u32,
    mappings: Mappings,
}

impl Decoder {
    pub fn new() -> Self {
        Self {
            ledger: Ledger::default(),
            last_stack: 0,
            yields_mappings: false,
            yields_time: false,
            young: Box::new([ObjectId(u32::MAX); YOUNG_OBJECTS as usize]),
            thread: ThreadId(0),
            stack: StackId::NONE,
            last_old_object: 0,
            mappings: Mappings::default(),
        }
    }

    /// Passes on up to `most` events, consuming their bytes, and returns how many there were.
    #[inline]
    pub fn decode(
        &mut self,
        bytes: &mut &[u8],
        most: usize,
        visit: &mut impl FnMut(Event),
    ) -> Result<usize, Violation> {
        let mut count = 0;
        while count < most && !bytes.is_empty() {
            let word = take(bytes)?;
            let operand = word >> OPCODE_BITS;
            let thread = self.thread;
            match word & ((1 << OPCODE_BITS) - 1) {
                MALLOC => visit(self.allocate(Request::plain(operand))?),
                FREE => {
                    let object = self.object(operand)?;
                    let size = self.ledger.free(object)?;
                    visit(Event::Free { thread, object, size });
                }
                STACK if operand > self.last_stack => return Err(UNDEFINED_STACK),
                STACK => {
                    self.stack = StackId(operand as u32);
                    continue;
                }
                CALLOC => visit(self.allocate(Request::zeroed(operand))?),
                ALIGNED => {
                    let align_log2 = u8::try_from(take(bytes)?).unwrap_or(u8::MAX);
                    visit(self.allocate(Request::aligned(operand, align_log2))?);
                }
                REALLOC => {
                    let (object, size) = (self.object(operand)?, take(bytes)?);
                    let old_size = self.ledger.reallocate(object, size)?;
                    visit(Event::Reallocate { thread, object, old_size, size, stack: self.stack });
                }
                THREAD => {
                    self.thread = ThreadId(u32::try_from(operand).unwrap_or(u32::MAX));
                    self.ledger.note_thread(self.thread)?;
                    continue;
                }
                MAPPING => {
                    let event = self.change_mapping(operand, bytes)?;
                    if !self.yields_mappings {
                        continue;
                    }
                    visit(event);
                }
                opcode => {
                    let event = self.note_time(opcode, operand)?;
                    if !self.yields_time {
                        continue;
                    }
                    visit(event);
                }
            }
            count += 1;
        }
        Ok(count)
    }

    #[inline(always)]
    fn allocate(&mut self, request: Request) -> Result<Event, Violation> {
        let object = self.ledger.allocate(request)?;
        self.young[(self.ledger.summary.allocations % YOUNG_OBJECTS) as usize] = object;
        Ok(Event::Allocate { thread: self.thread, object, request, stack: self.stack })
    }

    #[cold]
    fn note_time(&mut self, opcode: u64, operand: u64) -> Result<Event, Violation> {
        match opcode {
            TIME => self.ledger.pass_time(operand).map(|microseconds| Event::Time { microseconds }),
            THREAD_END => {
                let thread = ThreadId(u32::try_from(operand).unwrap_or(u32::MAX));
                self.ledger.end_thread(thread).map(|()| Event::ThreadEnd { thread })
            }
            _ => Err(UNKNOWN_OPCODE),
        }
    }

    #[cold]
    fn change_mapping(&mut self, change: u64, bytes: &mut &[u8]) -> Result<Event, Violation> {
        let (thread, summary, first) = (self.thread, &mut self.ledger.summary, take(bytes)?);
        let mapping = MappingId(u32::try_from(first).unwrap_or(u32::MAX));
        Ok(match change {
            MAP | RESERVE => {
                let (size, reserved) = (first, change == RESERVE);
                let mapping = self.mappings.map(size, reserved, summary)?;
                Event::Map { thread, mapping, size, reserved, stack: self.stack }
            }
            SPLIT => {
                let at = take(bytes)?;
                Event::Split { thread, mapping, at, tail: self.mappings.split(mapping, at)? }
            }
            REMAP => {
                let size = take(bytes)?;
                let old_size = self.mappings.remap(mapping, size, summary)?;
                Event::Remap { thread, mapping, old_size, size }
            }
            UNMAP => Event::Unmap { thread, mapping, size: self.mappings.unmap(mapping, summary)? },
            _ => return Err(UNKNOWN_OPCODE),
        })
    }

    #[inline(always)]
    fn object(&mut self, operand: u64) -> Result<ObjectId, Violation> {
        const OUT_OF_RANGE: Violation = "an object reference is out of range";
        let value = operand >> 1;
        if operand & 1 == 0 {
            if value >= YOUNG_OBJECTS {
                return Err(OUT_OF_RANGE);
            }
            let birth = self.ledger.summary.allocations.wrapping_sub(value);
            return Ok(self.young[(birth % YOUNG_OBJECTS) as usize]);
        }
        let step = (value >> 1) as i64 ^ -((value & 1) as i64);
        self.last_old_object =
            u32::try_from(i64::from(self.last_old_object) + step).map_err(|_| OUT_OF_RANGE)?;
        Ok(ObjectId(self.last_old_object))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::prelude::*;

    fn decode_all(mut bytes: &[u8]) -> Result<usize, Violation> {
        Decoder::new().decode(&mut bytes, usize::MAX, &mut |_| ())
    }

    #[test]
    fn a_double_free_is_refused() {
        assert_eq!(decode_all(&[0x05, 0x10, 0x04]), Ok(2));
        assert_eq!(
            decode_all(&[0x05, 0x10, 0x04, 0x04]),
            Err("an event names an object that is not live")
        );
    }

    #[test]
    fn arbitrary_bytes_never_yield_an_id_beyond_the_allocations() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..20_000 {
            let bytes: Vec<u8> = (0..24).map(|_| random.random::<u8>() & 0xf7).collect();
            let mut allocations = 0;
            let _ = Decoder::new().decode(&mut &bytes[..], usize::MAX, &mut |event| match event {
                Event::Allocate { .. } => allocations += 1,
                Event::Reallocate { object, .. } | Event::Free { object, .. } => {
                    assert!(object.0 < allocations)
                }
                _ => panic!("only calls were asked for"),
            });
        }
    }
}
