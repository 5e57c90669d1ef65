//! A machine's caches, TLBs and memory at work. All are indexed by virtual address, and replace
//! the least recently used entry.

mod cache;
mod coherence;
mod counts;
mod doubts;
mod first_level;
mod front;
mod hierarchy;
mod overlap;
mod prefetch;
#[cfg(test)]
mod reference;
mod tiers;
mod walker;

pub(crate) use counts::{Counter, Counts};
pub(crate) use doubts::Doubts;
pub(crate) use hierarchy::Hierarchy;

/// Marks an address as the heap's, which may have huge pages. No real address has this bit.
pub(crate) const HEAP: u64 = 1 << 48;
/// Marks a page's number as a huge one's, so that no small page has the same.
const HUGE_PAGE: u64 = 1 << 60;
const LINE_BITS: u32 = 6;
const PAGE_BITS: u32 = 12;
/// Each level of the page table translates this many more.
const LEVEL_BITS: u32 = 9;
