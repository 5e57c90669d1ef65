//! The passes over a trace that a comparison is made of, and the batches of calls that they share.

pub(crate) mod addresses;
pub(crate) mod batches;
pub(crate) mod placement;
pub(crate) mod placer;
pub(crate) mod relay;
pub(crate) mod smallest_heap;
pub(crate) mod start_up;
pub(crate) mod timeline;
pub(crate) mod timing;
