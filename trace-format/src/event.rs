//! What a trace says.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Miss, StackId};

/// Names an object while it is live. Ids are dense and reused, so they can index a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ObjectId(pub u32);

/// Names an anonymous mapping while it is live. Ids are dense and reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MappingId(pub u32);

/// Threads are numbered from 0 in the order of their first call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadId(pub u32);

/// What the program asked of its allocator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// Requested bytes.
    pub size: u64,
    /// Base-2 logarithm of the requested alignment; 0 if the program asked for none.
    pub align_log2: u8,
    /// The block must be zero-filled.
    pub zeroed: bool,
}

impl Request {
    /// `malloc` or `new`.
    pub fn plain(size: u64) -> Self {
        Self::aligned(size, 0)
    }

    /// `calloc`.
    pub fn zeroed(size: u64) -> Self {
        Self { zeroed: true, ..Self::plain(size) }
    }

    /// `aligned_alloc` and its relatives.
    pub fn aligned(size: u64, align_log2: u8) -> Self {
        Self { size, align_log2, zeroed: false }
    }
}

/// One successful call. `free(NULL)` and failed calls are not events.
///
/// Events on mappings come only from a pass [`with_mappings`](crate::Events::with_mappings),
/// and those of time and threads only from one [`with_time`](crate::Events::with_time).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A new object, including `realloc(NULL, size)`.
    #[non_exhaustive]
    Allocate {
        /// The caller.
        thread: ThreadId,
        /// The new object.
        object: ObjectId,
        /// Its size and alignment.
        request: Request,
        /// Who asked.
        stack: StackId,
    },
    /// A live object changes size and keeps its id.
    #[non_exhaustive]
    Reallocate {
        /// The caller.
        thread: ThreadId,
        /// The resized object.
        object: ObjectId,
        /// Requested bytes before the call.
        old_size: u64,
        /// Requested bytes after it.
        size: u64,
        /// Who asked.
        stack: StackId,
    },
    /// A live object ends.
    #[non_exhaustive]
    Free {
        /// The caller.
        thread: ThreadId,
        /// The freed object.
        object: ObjectId,
        /// Its requested bytes.
        size: u64,
    },
    /// The program maps anonymous memory itself.
    #[non_exhaustive]
    Map {
        /// The caller.
        thread: ThreadId,
        /// The new mapping.
        mapping: MappingId,
        /// Its bytes, in whole pages.
        size: u64,
        /// It has no access rights, and only holds address space.
        reserved: bool,
        /// Who asked.
        stack: StackId,
    },
    /// A mapping becomes two, because the next event concerns only a part of it.
    #[non_exhaustive]
    Split {
        /// The caller.
        thread: ThreadId,
        /// The mapping, which keeps its first `at` bytes.
        mapping: MappingId,
        /// Where it is divided.
        at: u64,
        /// The new mapping that has the rest.
        tail: MappingId,
    },
    /// A mapping changes size and keeps its id.
    #[non_exhaustive]
    Remap {
        /// The caller.
        thread: ThreadId,
        /// The resized mapping.
        mapping: MappingId,
        /// Its bytes before the call.
        old_size: u64,
        /// Its bytes after it.
        size: u64,
    },
    /// A mapping ends.
    #[non_exhaustive]
    Unmap {
        /// The caller.
        thread: ThreadId,
        /// The mapping.
        mapping: MappingId,
        /// Its bytes.
        size: u64,
    },
    /// Time has passed since the events before this one.
    #[non_exhaustive]
    Time {
        /// Since the start of the trace.
        microseconds: u64,
    },
    /// A thread's destructors have run. The C library may still free a few blocks on it, and a log
    /// may give its number to a later thread.
    #[non_exhaustive]
    ThreadEnd {
        /// The thread.
        thread: ThreadId,
    },
}

impl Event {
    /// What an allocation or a reallocation asks for, and who asks.
    pub fn size_and_stack(&self) -> Option<(u64, StackId)> {
        match *self {
            Self::Allocate { request: Request { size, .. }, stack, .. }
            | Self::Reallocate { size, stack, .. } => Some((size, stack)),
            _ => None,
        }
    }
}

/// Where a trace came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Origin {
    /// The recorded process's arguments.
    pub command: Vec<String>,
    /// What produced the events, such as `preload`.
    pub tracer: String,
    /// The process's id, if known.
    pub process_id: Option<u32>,
    /// The process is a forked copy, which began with blocks that the trace does not have.
    pub forked: bool,
    /// The id of the process that forked or started it, if known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_id: Option<u32>,
    /// The file that it ran, if known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub executable: Option<String>,
    /// The same in the traces of all processes of one recorded command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recording: Option<String>,
    /// When it started, counted from the start of that recording.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_microseconds: Option<u64>,
    /// Set if the trace is only a stretch from the middle of the process's life.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
}

/// What is known of a process at the moment when a window on it opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Window {
    /// Its anonymous resident memory, none of which the trace accounts for.
    pub earlier_resident_bytes: u64,
}

impl Origin {
    /// A trace of `command`, made by `tracer`.
    pub fn new(command: Vec<String>, tracer: &str) -> Self {
        Self { command, tracer: tracer.to_owned(), ..Self::default() }
    }

    /// Whether it is of a whole virtual machine, and so has the kernel's calls too.
    pub fn is_guest(&self) -> bool {
        self.tracer == "qemu"
    }
}

/// Totals over a trace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Summary {
    /// Number of [`Event::Allocate`].
    pub allocations: u64,
    /// Number of [`Event::Reallocate`].
    pub reallocations: u64,
    /// Number of [`Event::Free`].
    pub frees: u64,
    /// The most requested bytes that were live at once.
    pub peak_live_bytes: u64,
    /// Calls made when that peak was first reached.
    pub calls_at_peak: u64,
    /// Threads that made a call or an access.
    pub threads: u32,
    /// Number of [`Event::ThreadEnd`].
    pub thread_ends: u64,
    /// From its start to its end; `None` if it has no clock.
    pub duration_microseconds: Option<u64>,
    /// Frees and reallocations of blocks whose allocation the tracer did not see.
    pub unknown_blocks: u64,
    /// The trace ends before the program did.
    pub truncated: bool,
    /// Number of [`Event::Map`].
    pub mappings: u64,
    /// The most bytes that the program had mapped itself at once, reservations aside.
    pub peak_mapped_bytes: u64,
    /// Number of [`Access`](crate::Access)es.
    pub accesses: u64,
    /// Accesses that sampling left out.
    pub skipped_accesses: u64,
    /// Set if the recorder knew that these are not the program's calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missed: Option<Miss>,
    /// For large blocks, by the power of two at or below their size: the per cent of their pages that
    /// had been written when the recorder looked. Each 2 MiB with no written page is left out.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub written_percent: BTreeMap<u64, u8>,
    /// The file, without its folder, whose `malloc` the program used while it was recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocator: Option<String>,
}

impl Summary {
    /// Allocator calls of all kinds.
    pub fn calls(&self) -> u64 {
        self.allocations.saturating_add(self.reallocations).saturating_add(self.frees)
    }

    /// `None` if it has no clock.
    pub fn duration_seconds(&self) -> Option<f64> {
        self.duration_microseconds.map(|microseconds| microseconds as f64 / 1e6)
    }

    /// Whether a thread with no end in the trace can be taken to have lived on.
    pub fn shows_thread_ends(&self) -> bool {
        self.duration_microseconds.is_some() || self.thread_ends > 0
    }

    /// Whether the program mapped more memory itself than it took from malloc. Less than 1 MiB is
    /// not worth the remark.
    pub fn mostly_bypasses_malloc(&self) -> bool {
        self.peak_mapped_bytes >= 1 << 20 && self.peak_mapped_bytes > self.peak_live_bytes
    }
}
