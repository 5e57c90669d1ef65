//! The `heapsmith` binary, used as a user would, on real programs.

mod bad_input;
mod compare;
mod drive;
mod record;
mod support;
mod whole_job;
