//! Replays a trace on allocators and works out what each would cost.
//!
//! A [`Contender`] is a model or a real allocator. A [`Comparer`] first places the trace's objects
//! with all contenders in parallel, through the caches and TLBs of a [`Machine`], and then times
//! the real ones, one at a time. Each ends as an [`AllocatorResult`].
//!
//! ```no_run
//! use heapsmith_simulator::{Comparer, Contender, Options};
//!
//! let trace = heapsmith_trace::Trace::open("sqlite.hst".as_ref())?;
//! let contenders = Contender::parse_list("tlsf,glibc")?;
//! let comparison = Comparer::new(Options::default())?.compare(&trace, &contenders, &|_, _| ())?;
//! println!("{}", comparison.results[0].peak_footprint_bytes);
//! # Ok::<(), anyhow::Error>(())
//! ```

mod batches;
mod cache;
mod compare;
mod contender;
mod fragmentation;
mod hierarchy;
mod machine;
mod native;
mod placement;
mod results;
mod timing;
mod touches;

pub use compare::{Comparer, Options, Progress};
pub use contender::Contender;
pub use machine::Machine;
pub use results::{
    AllocatorResult, Basis, Comparison, Failure, Fragmentation, Latency, Misses, Sample,
};
