//! The `heapsmith` binary, used as a user would, on real programs.

mod accesses;
mod bad_input;
mod builds;
mod compare;
mod drive;
mod guests;
mod import;
mod interruptions;
mod layout;
mod linked;
mod models;
mod papers;
mod processes;
mod real_accesses;
mod real_programs;
mod record;
mod search;
mod simulation;
mod stacks;
mod stored;
mod support;
mod traces;
mod whole_job;
