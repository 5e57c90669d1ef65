//! The memory shared with a replayer. `c/exchange.h` defines the layout.

use bytemuck::{Pod, Zeroable};

use super::EncodedCall;

/// The most calls in one exchange.
pub(crate) const BATCH: usize = 1 << 17;

#[derive(Clone, Copy)]
pub(crate) enum Mode {
    /// Report addresses and usable sizes, and make every page of each object resident.
    Place,
    TimeBatch,
    TimeEach,
    /// Report addresses, and write to [`Header::marker`] before and after each call.
    Mark,
    /// Make no call, but a [`Header::purged_copy`], which lasts until the next exchange.
    Purge,
}

/// Bits of [`Header::replaced_functions`].
pub(super) const MALLOC_FREE_CALLOC_REALLOC: u64 = 0b1111;
pub(super) const POSIX_MEMALIGN: u64 = 0b1_0000;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(crate) struct Header {
    pub library_loaded: u64,
    pub replaced_functions: u64,
    pub call_count: u64,
    pub object_limit: u64,
    pub calls_served: u64,
    pub resident_bytes: u64,
    pub peak_resident_bytes: u64,
    /// The batch's time, or in [`Mode::TimeEach`] the timer's own. At first, that of start-up.
    pub elapsed_ns: u64,
    /// Holds its own address in the replayer.
    pub marker: u64,
    /// The time at the start of a batch that is placed or marked.
    pub trace_ns: u64,
    /// Which of the allowed CPUs runs such batches, if they have threads.
    pub cpu: u64,
    /// Executable bytes of the library that has `malloc`, unless that is libc.
    pub code_bytes: u64,
    /// After [`Mode::TimeEach`], the least time by which two readings of the clock can differ.
    pub clock_step_ns: u64,
    /// In all batches so far.
    pub page_faults: u64,
    /// A stopped child whose allocator has returned all that it will, or 0 if it cannot be asked to.
    pub purged_copy: u64,
    /// How it was asked.
    pub purge: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(crate) struct Outcome {
    pub address: u64,
    /// Usable bytes, or in [`Mode::TimeEach`] nanoseconds.
    pub amount: u64,
}

pub(super) const CALLS_OFFSET: usize = size_of::<Header>();
pub(super) const OUTCOMES_OFFSET: usize = CALLS_OFFSET + BATCH * size_of::<EncodedCall>();
pub(super) const SHARED_BYTES: usize = OUTCOMES_OFFSET + BATCH * size_of::<Outcome>();
