//! Heap events and the `.hst` file that stores them; `docs/reference/trace-format.md` is the specification.
//!
//! A [`TraceWriter`] numbers objects and appends [`Event`]s. A [`Trace`] is a file that has been
//! opened and can be streamed any number of times. Both use memory in proportion to the objects
//! that are live, whatever the length of the trace. [`import`] makes a trace from another tool's
//! log, and [`export`] writes one as text.
//!
//! ```
//! use heapsmith_trace::{Origin, Request, ThreadId, Trace, TraceWriter};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("example.hst");
//!
//! let mut writer = TraceWriter::create(&path, &Origin::default())?;
//! let object = writer.allocate(ThreadId(0), Request::plain(24))?;
//! writer.free(ThreadId(0), object)?;
//! writer.finish()?;
//!
//! assert_eq!(Trace::open(&path)?.summary().peak_live_bytes, 24);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod access_reader;
mod accesses;
mod codec;
mod container;
mod coverage;
mod error;
mod event;
mod export;
mod family;
mod import;
mod ledger;
mod mappings;
mod reader;
mod stack_codec;
mod stack_table;
mod stacks;
mod staged;
mod varint;
mod when;
mod writer;

pub use access_reader::Accesses;
pub use accesses::{Access, AccessBatch, MAX_ACCESS_BYTES, Run};
pub use container::MAGIC;
pub use coverage::{LEAST_CALLS, Miss};
pub use error::{Error, Problem};
pub use event::{Event, MappingId, ObjectId, Origin, Request, Summary, ThreadId, Window};
pub use export::export;
pub use family::{LONGEST_STEM_BYTES, Relative, Share, recording_microseconds};
pub use import::{ImportOptions, Imported, LogFormat, import};
pub use reader::{Events, Trace};
pub use stack_table::StackTable;
pub use stacks::{
    CallStacks, Frame, FrameId, Location, MAX_STACK_DEPTH, Module, ModuleId, StackId,
};
pub use staged::{StagedFile, abandon_staged_files, check_writable, undivided, write_folder};
pub use when::When;
pub use writer::TraceWriter;
