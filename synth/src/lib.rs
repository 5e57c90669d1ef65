//! Designs and generates a C allocator for the program behind a trace.
//!
//! Traces become a [`Profile`]; the profile becomes a [`Design`], which is plain data and is
//! stored as `design.toml`; [`generate`] turns the design into tables and joins them with the
//! building blocks in `c/`. The design decides speed and memory, never correctness.
//! A [`Search`] tries many designs on a model, and a [`Race`] times the best of them. A [`Layout`] adds
//! the [`Group`]s that pay.
//!
//! ```no_run
//! use heapsmith_synth::{Design, Goal, Profile, generate};
//!
//! let trace = heapsmith_trace::Trace::open("sqlite.hst".as_ref())?;
//! let design = Design::optimise(&Profile::of(&[trace])?, Goal::Balanced);
//! generate(&design, "allocator".as_ref())?;
//! # Ok::<(), anyhow::Error>(())
//! ```

mod bare_replay;
mod callers;
mod calls;
mod classes;
mod compiler;
mod contender;
mod design;
mod emit;
mod generate;
mod goal;
mod groups;
mod heap_size;
mod layout;
mod matching;
mod model;
mod optimise;
mod placements;
mod profile;
mod program;
mod race;
mod reasons;
mod recipe;
mod search;
mod size_class;
mod spans;
mod staleness;
mod target;

pub use callers::Identity;
pub use design::Design;
pub use generate::{LIBRARY_FILE, MARKS_FILE, check_folder, generate, generate_for};
pub use goal::Goal;
pub use groups::{Caller, Context, Group, Savings};
pub use heap_size::HeapSize;
pub use layout::{Figures, Layout, LayoutWishes};
pub use model::Cost;
pub use profile::Profile;
pub use program::Program;
pub use race::Race;
pub use search::{Finalist, Search, Wishes};
pub use size_class::SizeClass;
pub use staleness::Staleness;
pub use target::Target;
