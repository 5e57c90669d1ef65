//! What an explanation finds. Field names are those of `explain --json`.

use std::sync::Arc;

use heapsmith_sites::{Place, Usage};
use heapsmith_trace::{StackId, When};
use serde::Serialize;

use super::remedies::Remedies;
use crate::{Basis, Failure, HeapMap};

/// A point in a replay.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Instant {
    /// Made by then.
    pub calls: u64,
    /// Since the start. For a trace with no clock it is made up from the calls.
    pub nanoseconds: u64,
}

/// Resident memory. The other five add up to the first.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Parts {
    /// All that the allocator has.
    pub resident_bytes: u64,
    /// What the program asked for.
    pub live_bytes: u64,
    /// The rest of those blocks.
    pub rounding_bytes: u64,
    /// Headers, and all else of the allocator's own.
    pub metadata_bytes: u64,
    /// Free pages that it has not returned.
    pub kept_bytes: u64,
    /// Free memory that it cannot return while the blocks beside it live.
    pub pinned_bytes: u64,
}

/// The live blocks of one requested size.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct PinningSize {
    /// In bytes.
    pub size: u64,
    /// How many they are.
    pub live_blocks: u64,
    /// Their share of the free memory beside them.
    pub pinned_bytes: u64,
}

/// The live blocks of one site.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct PinningSite {
    /// The site, and the callers from which it pins most.
    pub stack: Vec<Place>,
    /// Their share of the free memory beside them.
    pub pinned_bytes: u64,
    /// Their requested bytes.
    pub live_bytes: u64,
    /// How many they are.
    pub live_blocks: u64,
    /// How many it has made so far.
    pub made_blocks: u64,
    /// The few that pin most, in that order.
    pub sizes: Vec<PinningSize>,
}

/// One allocator's heap at the moment.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Dissection {
    /// As the user named it.
    pub allocator: String,
    /// Whether it ran as real code.
    pub basis: Basis,
    /// What its memory is.
    #[serde(flatten)]
    pub parts: Parts,
    /// The call that asks it to return free memory, if it has one.
    pub purge: Option<&'static str>,
    /// What is resident after that.
    pub purged_bytes: Option<u64>,
    /// Those that pin anything, the most first.
    pub sites: Vec<PinningSite>,
    /// Over all sites, the few that pin most.
    pub sizes: Vec<PinningSize>,
    /// The same by whole stacks.
    #[serde(skip)]
    pub stacks: Vec<PinningStack>,
    /// If it is to be drawn.
    #[serde(skip)]
    pub heap_map: Option<HeapMap>,
}

/// The live blocks of one call stack.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct PinningStack {
    /// Which it is.
    pub stack: StackId,
    /// As for a [`PinningSite`].
    pub pinned_bytes: u64,
    pub(super) live_bytes: u64,
    pub(super) live_blocks: u64,
    pub(super) made_blocks: u64,
}

/// Why a heap is as large as it is at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// What was asked for; None for the worst lasting waste.
    pub when: Option<When>,
    /// Where that is.
    pub instant: Instant,
    /// An estimate of the live bytes in large blocks that the program never wrote, though replay does.
    pub unwritten_bytes: u64,
    /// The live bytes in blocks of 2 MiB or more, of which more may be unwritten.
    pub huge_bytes: u64,
    /// Of the allocators that got so far. The first is the one that is explained.
    pub dissections: Vec<Dissection>,
    /// The others.
    pub failures: Vec<(String, Failure)>,
    /// The first's parts from start to end, if they are to be drawn.
    pub history: Vec<(Instant, Parts)>,
    /// If they were asked for.
    pub remedies: Option<Remedies>,
    /// The trace's.
    pub usage: Arc<Usage>,
}
