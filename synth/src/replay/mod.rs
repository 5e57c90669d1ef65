//! Replays traces on the generated allocator's own C code, to learn what a design would cost.

pub(crate) mod callers;
pub(crate) mod calls;
mod contender;
pub(crate) mod estimator;
pub(crate) mod freestanding;
pub(crate) mod heap_size;
pub(crate) mod matching;
pub(crate) mod placements;
