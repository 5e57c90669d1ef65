//! Events as bytes: each is a varint of `operand << 4 | opcode`, some with a second varint.

use crate::ledger::{Ledger, Violation};
use crate::{Event, ObjectId, Request, ThreadId};

const OPCODE_BITS: u32 = 4;
const MALLOC: u64 = 0;
const CALLOC: u64 = 1;
const ALIGNED: u64 = 2;
const REALLOC: u64 = 3;
const FREE: u64 = 4;
const THREAD: u64 = 5;

/// Young objects are named by age, which repeats when the program loops and so compresses well.
const YOUNG_OBJECTS: u64 = 1024;

#[derive(Default)]
pub(crate) struct Encoder {
    pub ledger: Ledger,
    pub bytes: Vec<u8>,
    /// For each object, the allocation count just after its birth.
    births: Vec<u64>,
    thread: Option<ThreadId>,
    last_old_object: u32,
}

impl Encoder {
    pub fn allocate(&mut self, thread: ThreadId, request: Request) -> Result<ObjectId, Violation> {
        if request.zeroed && request.align_log2 != 0 {
            return Err("a request is both zeroed and aligned");
        }
        self.switch_to(thread)?;
        let object = self.ledger.allocate(request)?;
        let index = object.0 as usize;
        self.births.resize(self.births.len().max(index + 1), 0);
        self.births[index] = self.ledger.summary.allocations;
        if request.align_log2 == 0 {
            self.put_operation(if request.zeroed { CALLOC } else { MALLOC }, request.size);
        } else {
            self.put_operation(ALIGNED, request.size);
            self.put(request.align_log2.into());
        }
        Ok(object)
    }

    pub fn reallocate(
        &mut self,
        thread: ThreadId,
        object: ObjectId,
        size: u64,
    ) -> Result<(), Violation> {
        self.switch_to(thread)?;
        self.ledger.reallocate(object, size)?;
        self.put_object(REALLOC, object);
        self.put(size);
        Ok(())
    }

    pub fn free(&mut self, thread: ThreadId, object: ObjectId) -> Result<(), Violation> {
        self.switch_to(thread)?;
        self.ledger.free(object)?;
        self.put_object(FREE, object);
        Ok(())
    }

    fn switch_to(&mut self, thread: ThreadId) -> Result<(), Violation> {
        if self.thread != Some(thread) {
            self.ledger.note_thread(thread)?;
            self.thread = Some(thread);
            self.put_operation(THREAD, thread.0.into());
        }
        Ok(())
    }

    fn put_object(&mut self, opcode: u64, object: ObjectId) {
        let age = self.ledger.summary.allocations - self.births[object.0 as usize];
        if age < YOUNG_OBJECTS {
            return self.put_operation(opcode, age << 1);
        }
        let step = i64::from(object.0) - i64::from(self.last_old_object);
        self.last_old_object = object.0;
        let zigzag = ((step << 1) ^ (step >> 63)) as u64;
        self.put_operation(opcode, zigzag << 1 | 1);
    }

    fn put_operation(&mut self, opcode: u64, operand: u64) {
        self.put(operand << OPCODE_BITS | opcode);
    }

    fn put(&mut self, value: u64) {
        let mut buffer = unsigned_varint::encode::u64_buffer();
        self.bytes.extend(unsigned_varint::encode::u64(value, &mut buffer).iter().copied());
    }
}

pub(crate) struct Decoder {
    pub ledger: Ledger,
    /// The latest allocations, indexed by allocation count.
    young: Box<[ObjectId; YOUNG_OBJECTS as usize]>,
    thread: ThreadId,
    last_old_object: u32,
}

impl Decoder {
    pub fn new() -> Self {
        Self {
            ledger: Ledger::default(),
            young: Box::new([ObjectId(u32::MAX); YOUNG_OBJECTS as usize]),
            thread: ThreadId(0),
            last_old_object: 0,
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
                CALLOC => visit(self.allocate(Request::zeroed(operand))?),
                ALIGNED => {
                    let align_log2 = u8::try_from(take(bytes)?).unwrap_or(u8::MAX);
                    visit(self.allocate(Request::aligned(operand, align_log2))?);
                }
                REALLOC => {
                    let (object, size) = (self.object(operand)?, take(bytes)?);
                    let old_size = self.ledger.reallocate(object, size)?;
                    visit(Event::Reallocate { thread, object, old_size, size });
                }
                THREAD => {
                    self.thread = ThreadId(u32::try_from(operand).unwrap_or(u32::MAX));
                    self.ledger.note_thread(self.thread)?;
                    continue;
                }
                _ => return Err("an event has an unknown opcode"),
            }
            count += 1;
        }
        Ok(count)
    }

    #[inline(always)]
    fn allocate(&mut self, request: Request) -> Result<Event, Violation> {
        let object = self.ledger.allocate(request)?;
        self.young[(self.ledger.summary.allocations % YOUNG_OBJECTS) as usize] = object;
        Ok(Event::Allocate { thread: self.thread, object, request })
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

#[inline(always)]
fn take(bytes: &mut &[u8]) -> Result<u64, Violation> {
    let (value, rest) = unsigned_varint::decode::u64(bytes).map_err(|_| "an event is malformed")?;
    *bytes = rest;
    Ok(value)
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
            });
        }
    }
}
