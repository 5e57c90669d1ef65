//! The one interface behind which models and real allocators are replayed.

use std::ops::Range;

/// The function that a [`Call`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    /// `malloc`, or an aligned allocation.
    Malloc,
    /// `calloc`.
    Calloc,
    /// `realloc` of a live object.
    Realloc,
    /// `free` of a live object.
    Free,
}

/// One request to an allocator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Call {
    /// What is asked.
    pub kind: CallKind,
    /// Base-2 logarithm of the alignment; 0 for the allocator's default.
    pub align_log2: u8,
    /// A small number that no other live object has.
    pub object: u32,
    /// Requested bytes; for a free, those that the object had.
    pub size: u64,
    /// The caller, numbered from 0.
    pub thread: u32,
    /// A number for the place that made the call, by which [`Routes`](crate::Routes) choose.
    pub site: u32,
}

impl Call {
    /// A call with the default alignment.
    pub fn new(kind: CallKind, object: u32, size: u64) -> Self {
        Self { kind, align_log2: 0, object, size, thread: 0, site: 0 }
    }

    /// The same call with an alignment of `1 << align_log2`.
    pub fn aligned(self, align_log2: u8) -> Self {
        Self { align_log2, ..self }
    }

    /// The same call, made by `thread` at `site`.
    pub fn made_by(self, thread: u32, site: u32) -> Self {
        Self { thread, site, ..self }
    }
}

/// A change to the anonymous memory that the program maps itself. Sizes are whole pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MappingCall {
    /// Makes, resizes or, with no bytes, ends a mapping.
    Resize {
        /// The caller.
        thread: u32,
        /// A small number that no other live mapping has.
        mapping: u32,
        /// Its size from now on.
        bytes: u64,
    },
    /// Divides a mapping.
    Split {
        /// Keeps the first `at` bytes.
        mapping: u32,
        /// Where it is divided.
        at: u64,
        /// The new mapping that has the rest.
        tail: u32,
    },
}

/// What an allocator decides about the memory behind its addresses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Backing {
    /// Addresses that it maps with 2 MiB pages.
    pub huge_pages: Vec<Range<u64>>,
    /// Addresses that it puts in a given tier of memory, 0 being the fastest.
    pub tiers: Vec<(Range<u64>, usize)>,
}

/// The memory that an allocator set aside for one object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Block {
    /// The pointer that the program gets.
    pub address: u64,
    /// Where the block begins, header and padding included.
    pub start: u64,
    /// Its length from `start`.
    pub bytes: u64,
}

impl Block {
    /// A block of `bytes` from `start`, with the program's pointer at `address`.
    pub fn new(address: u64, start: u64, bytes: u64) -> Self {
        Self { address, start, bytes }
    }

    /// The first address past the block.
    pub fn end(&self) -> u64 {
        self.start + self.bytes
    }
}

/// Memory that an allocator holds in use, metadata and rounding included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    /// Bytes now.
    pub bytes: u64,
    /// The most bytes so far.
    pub peak_bytes: u64,
}

impl Footprint {
    pub(crate) fn of(bytes: u64) -> Self {
        Self { bytes, peak_bytes: bytes }
    }

    pub(crate) fn grow(&mut self, bytes: u64) {
        self.bytes += bytes;
        self.peak_bytes = self.peak_bytes.max(self.bytes);
    }

    pub(crate) fn map(self, change: impl Fn(u64) -> u64) -> Self {
        Self { bytes: change(self.bytes), peak_bytes: change(self.peak_bytes) }
    }
}

/// Why an allocator could not go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// It had no room; says what ran out.
    #[error("out of memory: {0}")]
    OutOfMemory(&'static str),
    /// It passed a limit of the replay, which the text names.
    #[error("stopped: {0}")]
    OverBudget(&'static str),
    /// Real code crashed or hung.
    #[error("{0}")]
    Failed(String),
}

/// The call at which an allocator gave up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stop {
    /// Its index among the calls passed to [`Allocator::serve`].
    pub index: usize,
    /// Why.
    pub cause: Cause,
}

/// Hears what an allocator does, in order.
pub trait Observer {
    /// The allocator read its own metadata. Real code reports this only under a tracer.
    fn metadata_read(&mut self, address: u64, bytes: u64);

    /// The allocator wrote its own metadata.
    fn metadata_written(&mut self, address: u64, bytes: u64);

    /// The allocator searched linearly, reading a word at each of `steps` addresses. They are only
    /// worked out as they are asked for, so a long walk can be counted and not followed.
    fn metadata_walked(&mut self, _steps: u64, addresses: &mut dyn Iterator<Item = u64>) {
        addresses.for_each(|address| self.metadata_read(address, 8));
    }

    /// The allocator made a system call.
    fn system_call(&mut self) {}

    /// A call is complete: the object had the block `old` and now has `new`.
    fn served(&mut self, call: &Call, old: Option<Block>, new: Option<Block>);
}

/// A model, or real code in another process. Calls come in batches so that both are cheap.
pub trait Allocator: Send {
    /// Makes the calls in order. Without an observer, only placement is worked out.
    fn serve(&mut self, calls: &[Call], observer: Option<&mut dyn Observer>) -> Result<(), Stop>;

    /// The memory that it holds.
    fn footprint(&self) -> Footprint;

    /// From the lowest block that it has ever handed out to the highest, if it fills its heap from below.
    fn reach_bytes(&self) -> Option<u64> {
        None
    }

    /// How many it has taken, if it is real code.
    fn page_faults(&self) -> Option<u64> {
        None
    }

    /// The blocks of all live objects, in no particular order.
    fn live_blocks(&self) -> Box<dyn Iterator<Item = Block> + '_>;

    /// Whether the page at `address` is heap memory that it has put to use and still has.
    fn holds_page(&mut self, address: u64) -> bool;

    /// Whether the program's own mappings come out of its heap too.
    fn serves_mappings(&self) -> bool {
        false
    }

    /// Does nothing unless it [`serves_mappings`](Self::serves_mappings).
    fn serve_mapping(&mut self, _call: MappingCall) -> Result<(), Cause> {
        Ok(())
    }

    /// A thread has ended.
    fn end_thread(&mut self, _thread: u32) -> Result<(), Cause> {
        Ok(())
    }

    /// It is now so long after the start of the trace.
    fn pass_time(&mut self, _nanoseconds: u64) -> Result<(), Cause> {
        Ok(())
    }

    /// Its mean and final bytes, if it has a better record of them than its
    /// [`footprint`](Self::footprint) gives.
    fn known_mean_and_final_bytes(&self) -> Option<(u64, u64)> {
        None
    }

    /// Tells what setting up its heap touched. Only for a model that has served no call.
    fn report_start_up(&self, _observer: &mut dyn Observer) {}

    /// By default, all is left to the machine.
    fn backing(&self) -> Backing {
        Backing::default()
    }

    /// The footprint of each allocator that it is assembled from, or else its own.
    fn footprints(&self) -> Vec<Footprint> {
        vec![self.footprint()]
    }
}
