//! Records how an unmodified Linux program uses its heap.
//!
//! A preloaded library (`c/`) appends raw records to a ring in shared memory, one ring per
//! process. This crate runs the program, drains the rings, turns addresses into objects and
//! writes the trace, so nothing is lost however the program ends. Memory accesses come through the
//! same rings, from a compiler plugin (`llvm/`) or a DynamoRIO client (`dynamorio/`). A guest under
//! QEMU has a library of its own (`guest/`), which writes to a port or to a ring in its RAM.
//!
//! ```no_run
//! use std::{path::Path, process::Command};
//!
//! let recording = heapsmith_tracer::record(Command::new("ls"), None, Path::new("ls.hst"))?;
//! println!("{} calls", recording.summary.calls());
//! # Ok::<(), anyhow::Error>(())
//! ```

mod addresses;
mod choice;
mod clock;
mod collector;
mod density;
mod diagnosis;
mod extents;
mod finisher;
mod folder;
mod guest;
mod kit;
mod mappings;
mod method;
mod numbering;
mod options;
mod outputs;
mod record;
mod recording;
mod ring;
mod stacks;
mod tools;
mod verdict;
mod window;

pub use diagnosis::needs_dynamorio;
pub use guest::{
    Clock, GuestCheck, GuestFailure, GuestImage, GuestRun, Precision, Trial, least_ram,
};
pub use heapsmith_runner::Drive;
pub use kit::{GuestKind, write_guest_recorder, write_recorder};
pub use method::{Accesses, Channel, Tracer};
pub use options::Options;
pub use record::{record, record_redirected, record_with};
pub use recording::{OtherTrace, Recording};
pub use tools::{Clang, DynamoRio, Language, Notify, RECEIPT_VARIABLE};
pub use window::{Service, preload_paused, record_window};
