//! How heapsmith's own process is watched, and how it ends.

pub mod exit;
pub mod out_of_memory;
pub mod supervision;
