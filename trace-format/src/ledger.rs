//! Which objects are live. Writer and reader keep the same ledger, so the file need not spell
//! out new ids, and every event is checked on both sides.

use crate::{Access, ObjectId, Request, Summary, ThreadId};

pub(crate) const MAX_LIVE_OBJECTS: usize = 1 << 28;
/// No process has a larger address space.
pub(crate) const MAX_BYTES: u64 = 1 << 56;
const MAX_ALIGN_LOG2: u8 = 47;
/// About 35 years.
const MAX_MICROSECONDS: u64 = 1 << 50;
const DEAD: u64 = u64::MAX;

/// The rule that an event breaks.
pub(crate) type Violation = &'static str;
pub(crate) const TOO_MANY_OBJECTS: Violation = "live objects are over the limit of 2^28";
/// Not a rule of the format, but met in the same places.
pub(crate) const NO_MEMORY: Violation = "there is not enough memory for its live objects";

#[derive(Default)]
pub(crate) struct Ledger {
    pub sizes: Vec<u64>,
    spare_ids: Vec<ObjectId>,
    live_bytes: u64,
    pub summary: Summary,
}

impl Ledger {
    #[inline]
    pub fn note_thread(&mut self, thread: ThreadId) -> Result<(), Violation> {
        if thread.0 > self.summary.threads || thread.0 == u32::MAX {
            return Err("a thread number was skipped");
        }
        self.summary.threads = self.summary.threads.max(thread.0 + 1);
        Ok(())
    }

    /// Returns the time since the start.
    pub fn pass_time(&mut self, microseconds: u64) -> Result<u64, Violation> {
        let now = self.summary.duration_microseconds.unwrap_or(0).saturating_add(microseconds);
        if now > MAX_MICROSECONDS {
            return Err("the duration is over the limit of 2^50 microseconds");
        }
        Ok(*self.summary.duration_microseconds.insert(now))
    }

    pub fn end_thread(&mut self, thread: ThreadId) -> Result<(), Violation> {
        if thread.0 >= self.summary.threads {
            return Err("a thread ends that has not appeared");
        }
        self.summary.thread_ends += 1;
        Ok(())
    }

    #[inline(always)]
    pub fn allocate(&mut self, request: Request) -> Result<ObjectId, Violation> {
        if request.align_log2 > MAX_ALIGN_LOG2 {
            return Err("an alignment is over the limit of 2^47 bytes");
        }
        let live_bytes = Self::grown(self.live_bytes, request.size)?;
        let object = match self.spare_ids.pop() {
            Some(object) => object,
            None => self.fresh_id()?,
        };
        self.sizes[object.0 as usize] = request.size;
        self.summary.allocations += 1;
        self.set_live_bytes(live_bytes);
        Ok(object)
    }

    /// Returns the old size.
    #[inline]
    pub fn reallocate(&mut self, object: ObjectId, size: u64) -> Result<u64, Violation> {
        let old_size = self.size_of(object)?;
        let live_bytes = Self::grown(self.live_bytes - old_size, size)?;
        self.sizes[object.0 as usize] = size;
        self.summary.reallocations += 1;
        self.set_live_bytes(live_bytes);
        Ok(old_size)
    }

    /// Returns the object's size.
    #[inline(always)]
    pub fn free(&mut self, object: ObjectId) -> Result<u64, Violation> {
        let size = self.size_of(object)?;
        self.sizes[object.0 as usize] = DEAD;
        self.spare_ids.push(object);
        self.summary.frees += 1;
        self.live_bytes -= size;
        Ok(size)
    }

    /// Whether the access starts inside a live object, if it names one.
    #[inline]
    pub fn holds(&self, access: Access) -> bool {
        let inside = |object| self.size_of(object).is_ok_and(|size| access.offset() < size);
        access.object().is_none_or(inside)
    }

    pub fn live_bytes(&self) -> u64 {
        self.live_bytes
    }

    #[cold]
    fn fresh_id(&mut self) -> Result<ObjectId, Violation> {
        if self.sizes.len() == MAX_LIVE_OBJECTS {
            return Err(TOO_MANY_OBJECTS);
        }
        // Room for every id to be spare, so that a free cannot run out.
        self.sizes.try_reserve(1).map_err(|_| NO_MEMORY)?;
        self.spare_ids.try_reserve(self.sizes.len() + 1).map_err(|_| NO_MEMORY)?;
        self.sizes.push(DEAD);
        Ok(ObjectId(self.sizes.len() as u32 - 1))
    }

    #[inline]
    fn size_of(&self, object: ObjectId) -> Result<u64, Violation> {
        match self.sizes.get(object.0 as usize) {
            Some(&size) if size != DEAD => Ok(size),
            _ => Err("an event names an object that is not live"),
        }
    }

    #[inline]
    fn grown(live_bytes: u64, size: u64) -> Result<u64, Violation> {
        if size > MAX_BYTES - live_bytes {
            return Err("live bytes are over the limit of 2^56");
        }
        Ok(live_bytes + size)
    }

    #[inline]
    fn set_live_bytes(&mut self, live_bytes: u64) {
        self.live_bytes = live_bytes;
        if live_bytes > self.summary.peak_live_bytes {
            self.summary.peak_live_bytes = live_bytes;
            self.summary.calls_at_peak = self.summary.calls();
        }
    }
}
