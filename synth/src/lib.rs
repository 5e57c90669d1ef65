//! Designs and generates a C allocator for the program behind a trace.
//!
//! A [`Request`] runs the whole pipeline. Traces become a [`Profile`]; a [`Search`] tries many designs
//! on the estimator, which is the allocator's own C on a simulated kernel; a [`Race`] times the best of
//! them; and a [`Layout`] adds the [`Group`]s that pay. The result is a [`Design`], which is plain data
//! and is stored as `design.toml`. [`generate`] turns it into tables, and joins them with the
//! building blocks in `c/`. The design decides speed and memory, never correctness.
//!
//! ```no_run
//! use heapsmith_synth::{Request, Requirements, Target, generate};
//!
//! let trace = heapsmith_trace::Trace::open("sqlite.hst".as_ref())?;
//! let request = Request::new(Requirements::new(None, None, Target::Linux));
//! let synthesis = request.run(vec![trace], Vec::new(), &|_, _| ())?;
//! generate(&synthesis.design, Target::Linux, "allocator".as_ref())?;
//! # Ok::<(), anyhow::Error>(())
//! ```

mod design;
mod emit;
mod layout;
mod pipeline;
mod profile;
mod program;
mod replay;
mod search;

pub use design::Design;
pub use design::group::{Caller, Context, Group, Savings};
pub use design::size_class::SizeClass;
pub use emit::files::{
    LIBRARY_FILE, MARKS_FILE, WITNESS_LINE, check_folder, generate, generate_witness,
};
pub use emit::target::Target;
pub use heapsmith_choice::Goal;
pub use layout::{Figures, Judged, Kinds, Layout, LayoutOptions};
pub use pipeline::{Request, Selected, Selection, Synthesis, require_heaps};
pub use profile::Profile;
pub use program::Program;
pub use replay::callers::Identity;
pub use replay::estimator::Cost;
pub use replay::heap_size::HeapSize;
pub use search::choices::Choice;
pub use search::race::Race;
pub use search::staleness::Staleness;
pub use search::{Finalist, Requirements, Search};
