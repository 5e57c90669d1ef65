//! Checks events and turns them into bytes.

use super::*;
use crate::ledger::{Ledger, NO_MEMORY};
use crate::mappings::Mappings;
use crate::{MappingId, ObjectId, Request, StackId, ThreadId, varint};

#[derive(Default)]
pub(crate) struct Encoder {
    pub ledger: Ledger,
    pub bytes: Vec<u8>,
    /// The latest allocations, indexed by allocation count.
    young: Vec<ObjectId>,
    /// Where each object was put in that table. Small, so that a free seldom misses the cache.
    births: Vec<u16>,
    thread: Option<ThreadId>,
    stack: StackId,
    last_old_object: u32,
    mappings: Mappings,
}

impl Encoder {
    /// Makes `stack` that of the events that follow.
    pub fn use_stack(&mut self, stack: StackId) {
        if self.stack != stack {
            self.stack = stack;
            self.put_operation(STACK, stack.0.into());
        }
    }

    #[inline]
    pub fn prefetch(&self, object: ObjectId) {
        let index = object.0 as usize;
        std::hint::black_box((
            self.births.get(index).copied(),
            self.ledger.sizes.get(index).copied(),
        ));
    }

    pub fn allocate(&mut self, thread: ThreadId, request: Request) -> Result<ObjectId, Violation> {
        if request.zeroed && request.align_log2 != 0 {
            return Err("a request is both zeroed and aligned");
        }
        self.births.try_reserve(1).map_err(|_| NO_MEMORY)?;
        self.switch_to(thread)?;
        let object = self.ledger.allocate(request)?;
        let index = object.0 as usize;
        self.births.resize(self.births.len().max(index + 1), 0);
        let birth = (self.ledger.summary.allocations % YOUNG_OBJECTS) as usize;
        self.young.resize(self.young.len().max(birth + 1), object);
        (self.young[birth], self.births[index]) = (object, birth as u16);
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

    pub fn map(
        &mut self,
        thread: ThreadId,
        size: u64,
        reserved: bool,
    ) -> Result<MappingId, Violation> {
        self.switch_to(thread)?;
        let mapping = self.mappings.map(size, reserved, &mut self.ledger.summary)?;
        self.put_mapping(if reserved { RESERVE } else { MAP }, &[size]);
        Ok(mapping)
    }

    pub fn split(
        &mut self,
        thread: ThreadId,
        mapping: MappingId,
        at: u64,
    ) -> Result<MappingId, Violation> {
        self.switch_to(thread)?;
        let tail = self.mappings.split(mapping, at)?;
        self.put_mapping(SPLIT, &[mapping.0.into(), at]);
        Ok(tail)
    }

    pub fn remap(
        &mut self,
        thread: ThreadId,
        mapping: MappingId,
        size: u64,
    ) -> Result<(), Violation> {
        self.switch_to(thread)?;
        self.mappings.remap(mapping, size, &mut self.ledger.summary)?;
        self.put_mapping(REMAP, &[mapping.0.into(), size]);
        Ok(())
    }

    pub fn unmap(&mut self, thread: ThreadId, mapping: MappingId) -> Result<(), Violation> {
        self.switch_to(thread)?;
        self.mappings.unmap(mapping, &mut self.ledger.summary)?;
        self.put_mapping(UNMAP, &[mapping.0.into()]);
        Ok(())
    }

    pub fn pass_time(&mut self, microseconds: u64) -> Result<(), Violation> {
        self.ledger.pass_time(microseconds)?;
        self.put_operation(TIME, microseconds);
        Ok(())
    }

    pub fn end_thread(&mut self, thread: ThreadId) -> Result<(), Violation> {
        self.ledger.end_thread(thread)?;
        self.put_operation(THREAD_END, thread.0.into());
        Ok(())
    }

    fn put_mapping(&mut self, change: u64, numbers: &[u64]) {
        self.put_operation(MAPPING, change);
        numbers.iter().for_each(|&number| self.put(number));
    }

    pub fn switch_to(&mut self, thread: ThreadId) -> Result<(), Violation> {
        if self.thread != Some(thread) {
            self.ledger.note_thread(thread)?;
            self.thread = Some(thread);
            self.put_operation(THREAD, thread.0.into());
        }
        Ok(())
    }

    fn put_object(&mut self, opcode: u64, object: ObjectId) {
        let birth = self.births[object.0 as usize];
        if self.young[usize::from(birth)] == object {
            let age = (self.ledger.summary.allocations - u64::from(birth)) % YOUNG_OBJECTS;
            return self.put_operation(opcode, age << 1);
        }
        let step = varint::zigzag(std::mem::replace(&mut self.last_old_object, object.0), object.0);
        self.put_operation(opcode, step << 1 | 1);
    }

    fn put_operation(&mut self, opcode: u64, operand: u64) {
        self.put(operand << OPCODE_BITS | opcode);
    }

    fn put(&mut self, value: u64) {
        varint::put(&mut self.bytes, value);
    }
}
