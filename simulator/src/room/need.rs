//! What a replay will take of this machine's memory.

use std::ops::Add;

const MIB: u64 = 1 << 20;
/// For each object: a model's entry for it, a real allocator's block, and the replayer's pointer.
const MODEL_ENTRY: u64 = 32;
const BLOCK_ENTRY: u64 = 16;
const POINTER: u64 = 8;

/// In bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Need {
    /// In this process.
    pub own: u64,
    /// In replayers.
    pub children: u64,
}

impl Add for Need {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            own: self.own.saturating_add(other.own),
            children: self.children.saturating_add(other.children),
        }
    }
}

impl Need {
    pub fn times(self, count: usize) -> Self {
        (0..count).fold(Self::default(), |sum, _| sum + self)
    }

    /// With what is usual beyond the least: an allocator's own structures, rounding and holes.
    pub(super) fn likely(self) -> Self {
        let children = if self.children > 0 { self.children / 2 + 16 * MIB } else { 0 };
        self + Self { own: self.own.saturating_add(8 * MIB), children }
    }
}

/// How large a trace's heap gets. Each need is the least that a replay can do with.
#[derive(Clone, Copy)]
pub(crate) struct HeapSize {
    /// The most that are live at once.
    pub objects: u64,
    pub live_bytes: u64,
}

impl HeapSize {
    fn for_each_object(self, bytes: u64) -> Need {
        Need { own: self.objects * bytes, children: 0 }
    }

    /// The reader keeps each object's size, and a list of spare ids.
    pub(super) fn reading(self) -> Need {
        Need { own: self.objects.next_power_of_two() * 12, children: 0 }
    }

    pub fn model(self) -> Need {
        self.for_each_object(MODEL_ENTRY)
    }

    /// A replayer whose allocator holds at least `held_bytes`.
    pub fn replayer(self, held_bytes: u64) -> Need {
        let heap = held_bytes.max(self.live_bytes).max(self.objects * POINTER);
        Need { own: 0, children: heap + self.objects * POINTER }
    }

    /// A replayer whose blocks are followed.
    pub fn real_allocator(self) -> Need {
        self.replayer(0) + self.for_each_object(BLOCK_ENTRY)
    }

    /// The blocks are sorted once, at the peak.
    pub fn fragmentation(self) -> Need {
        self.for_each_object(BLOCK_ENTRY)
    }

    /// An explanation needs each object's block, size and stack.
    pub fn explanation(self) -> Need {
        self.for_each_object(40)
    }

    /// Recorded accesses need each object's address and site.
    pub fn accesses(self) -> Need {
        self.for_each_object(12)
    }
}
