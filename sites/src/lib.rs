//! Who allocated: from a trace's call stacks to places in the source.
//!
//! A [`Symbolizer`] names frames. [`Usage::of`] gives each call to its [`Site`], the innermost
//! function that is not just a wrapper around the allocator, and adds up sizes and lifetimes.
//! A [`Census`] counts by whole stacks at any moment, and [`Changes`] compare two traces.
//! An [`Affinity`] graph says whose objects are used together, from an [`AccessSample`]. A [`Selector`]
//! picks a component, and [`UnwindTables`] say where a call keeps its return address. A
//! [`Binary`] says which allocator is built into it.
//!
//! ```no_run
//! use heapsmith_sites::Usage;
//! use heapsmith_trace::Trace;
//!
//! let usage = Usage::of(&Trace::open("app.hst".as_ref())?, &[])?;
//! let busiest = usage.sites.iter().max_by_key(|site| site.calls);
//! # Ok::<(), anyhow::Error>(())
//! ```

mod affinity;
mod built_in;
mod census;
mod changes;
mod clusters;
mod distribution;
mod growth;
mod places;
mod sample;
mod selection;
mod symbols;
mod unwind;
mod usage;
mod wrappers;

pub use affinity::Affinity;
pub use built_in::{Allocator, Binary, BuiltIn};
pub use census::{Census, Holdings};
pub use changes::{Change, Changes, Totals};
pub use distribution::{Bucket, Distribution};
pub use growth::Growth;
pub use places::Place;
pub use sample::{AccessSample, SampledRun, Step};
pub use selection::{Selector, select_stacks};
pub use symbols::Symbolizer;
pub use unwind::{FrameRule, UnwindTables};
pub use usage::{Site, Usage};
