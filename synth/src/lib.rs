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

mod design;
mod emit;
mod layout;
mod profile;
mod program;
mod replay;
mod search;

pub use design::Design;
pub use design::group::{Caller, Context, Group, Savings};
pub use design::size_class::SizeClass;
pub use emit::files::{LIBRARY_FILE, MARKS_FILE, check_folder, generate, generate_for};
pub use emit::target::Target;
pub use heapsmith_choice::Goal;
pub use layout::{Figures, Layout, LayoutWishes};
pub use profile::Profile;
pub use program::Program;
pub use replay::callers::Identity;
pub use replay::estimator::Cost;
pub use replay::heap_size::HeapSize;
pub use search::race::Race;
pub use search::staleness::Staleness;
pub use search::{Finalist, Search, Wishes};
