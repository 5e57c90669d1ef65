//! A design: plain data that says everything about one generated allocator.

mod check;
mod file;
pub(crate) mod group;
pub(crate) mod size_class;
pub(crate) mod spans;
pub(crate) mod tree;
pub(crate) mod unwind;

use std::collections::BTreeMap;

use serde::Deserialize;

pub(crate) use self::file::inline;
use self::size_class::STEP;
use crate::{Choice, Goal, Group, Program, SizeClass, Target};

const FORMAT: u32 = 1;
/// Realloc uses no larger class.
pub(crate) const LARGEST_SMALL: u32 = 1024;
pub(crate) const MAX_CLASSES: usize = 255;
/// The sizes that can be known to be dense or sparse.
pub(crate) const LARGE_KIB: std::ops::RangeInclusive<u32> = 32..=1 << 30;
const MAX_ARENAS: u32 = 256;
pub(crate) const MAX_POLICY_KIB: u32 = 1 << 20;

/// Everything that makes one generated allocator differ from another.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Design {
    pub(crate) format: u32,
    /// What it was made for, and what a check holds it to. It does not affect the C.
    #[serde(default)]
    pub goal: Goal,
    /// Likewise. Its C can still be generated for any.
    #[serde(default)]
    pub target: Target,
    /// Likewise; 0 for no limit.
    #[serde(default)]
    pub max_heap_bytes: u64,
    /// What real runs have added to the search's design. They do not affect the C.
    #[serde(default)]
    pub choices: Vec<Choice>,
    /// Requests from this size get a mapping of their own, until one as large has been freed.
    pub direct_kib: u32,
    /// Free memory that the process keeps before a free returns any to the system.
    pub retained_kib: u32,
    /// Whether it keeps more once memory that it returned has been needed again.
    #[serde(default = "yes")]
    pub retention_learns: bool,
    /// Free memory that has not been needed for this long is returned too.
    #[serde(default = "usual_decay_ms")]
    pub decay_ms: u32,
    /// Whether a process with several threads may get one more, which does that while they idle.
    #[serde(default = "yes")]
    pub sweeper: bool,
    /// A thread gives up cached blocks each time its arena has grown by about this much.
    pub scavenge_kib: u32,
    /// The most heaps for threads to spread over.
    pub arenas: u32,
    /// Ask for transparent huge pages everywhere.
    pub huge_pages: bool,
    /// Otherwise no arena has any before its dense blocks take this much.
    #[serde(default = "usual_huge_after")]
    pub huge_after_kib: u32,
    /// The first arena grows by huge pages until it would pass this size.
    #[serde(default)]
    pub huge_below_kib: u32,
    /// Any arena does from this size on; 0 for never.
    #[serde(default)]
    pub huge_from_kib: u32,
    /// Otherwise it asks for up to this much ahead in one call, and saves the page faults.
    #[serde(default)]
    pub populated_kib: u32,
    /// Powers of two. Blocks from each up to twice as large are paged as small blocks are.
    #[serde(default)]
    pub dense_kib: Vec<u32>,
    /// Likewise for those that are kept off huge pages.
    #[serde(default)]
    pub sparse_kib: Vec<u32>,
    /// Refill from the span that last got a free block, not from the first that did.
    #[serde(default)]
    pub newest_span_first: bool,
    /// A block that grows by less than this much of its size is given as much.
    #[serde(default = "usual_realloc_room")]
    pub realloc_room_sixteenths: u32,
    /// 16, or 8 for sizes that are no multiple of 16.
    #[serde(default = "usual_alignment")]
    pub alignment: u32,
    /// Encode free lists, and stop at a double or invalid free.
    #[serde(default)]
    pub hardened: bool,
    /// Off Linux: compile all but `malloc` and `free` for size, not speed.
    #[serde(default)]
    pub small_code: bool,
    /// In ascending order. Sizes that none covers go to the coalescing back end.
    pub classes: Vec<SizeClass>,
    /// Those that it was made for, if known. They do not affect the C.
    #[serde(default)]
    pub programs: Vec<Program>,
    /// The fast memory that it was made for; 0 for none. It does not affect the C.
    #[serde(default)]
    pub dram_bytes: u64,
    /// The build id of each file that the groups' return addresses are in. Without any, they go by marks.
    #[serde(default)]
    pub modules: BTreeMap<String, String>,
    /// Objects that have spans of their own.
    #[serde(default)]
    pub groups: Vec<Group>,
}

/// An arena costs nothing until threads need it, so there are enough for a larger machine.
pub(crate) fn arenas_for(threads: u32) -> u32 {
    threads.clamp(64, MAX_ARENAS)
}

fn usual_decay_ms() -> u32 {
    500
}

fn yes() -> bool {
    true
}

/// Huge pages start on 2 MiB boundaries, so with this a heap's first 4 MiB get none.
fn usual_huge_after() -> u32 {
    3 << 10
}

fn usual_realloc_room() -> u32 {
    1
}

fn usual_alignment() -> u32 {
    STEP
}

impl Design {
    pub(crate) fn with_classes(classes: Vec<SizeClass>) -> Self {
        Self {
            format: FORMAT,
            goal: Goal::default(),
            target: Target::Linux,
            max_heap_bytes: 0,
            choices: Vec::new(),
            direct_kib: 1024,
            retained_kib: 2048,
            decay_ms: usual_decay_ms(),
            sweeper: true,
            retention_learns: true,
            scavenge_kib: 64,
            arenas: arenas_for(1),
            huge_pages: false,
            huge_after_kib: usual_huge_after(),
            dense_kib: Vec::new(),
            sparse_kib: Vec::new(),
            huge_below_kib: 0,
            huge_from_kib: 0,
            populated_kib: 0,
            newest_span_first: false,
            realloc_room_sixteenths: usual_realloc_room(),
            alignment: usual_alignment(),
            hardened: false,
            small_code: false,
            classes,
            programs: Vec::new(),
            dram_bytes: 0,
            modules: BTreeMap::new(),
            groups: Vec::new(),
        }
    }

    /// The number of a size's class, from 1; 0 if it has none.
    pub(crate) fn class_of(&self, size: u64) -> u8 {
        let index = self.classes.partition_point(|class| u64::from(class.bytes) < size);
        let class = self.classes.get(index).filter(|class| u64::from(class.from) <= size.max(1));
        class.map_or(0, |_| index as u8 + 1)
    }

    /// Whether the program must be built with `heapsmith cc --marks` for all its groups to apply.
    pub fn has_marks(&self) -> bool {
        let mut contexts = self.groups.iter().flat_map(|group| &group.contexts);
        self.modules.is_empty() && contexts.any(|context| !context.calls.is_empty())
    }
}
