//! Replays a trace on allocators and works out what each would cost.
//!
//! A [`Contender`] is a model or a real allocator. A [`Comparer`] first places the trace's objects
//! with as many contenders at once as memory allows, and takes the program's accesses through the
//! caches and TLBs of each [`Machine`]. Then it times the real ones, one at a time. Each ends as an [`AllocatorResult`].
//! A [`Question`] about one moment gets an [`Explanation`] of the memory that is resident then.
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

mod compare;
mod contender;
mod explain;
mod halo;
mod machine;
mod memory;
mod native;
mod passes;
mod results;
mod room;
mod simulation;

pub use compare::{Comparer, Options, Progress};
pub use contender::{Contender, Lineup, TraceAllocator};
pub use explain::{
    Dissection, Explanation, Instant, Parts, PinningSite, PinningSize, PinningStack, Question,
    Remedies, Remedy, RemedyKind,
};
pub use machine::Machine;
pub use native::{AccessTracer, BuiltPeer, EncodedCall, Lanes};
pub use passes::timeline::{Moment, Timeline};
pub use results::recommendation::{Criterion, Grounds, Measure, Recommendation};
pub use results::run_time::RunTime;
pub use results::{
    AllocatorResult, Basis, CallCost, Comparison, Failure, Fragmentation, HeapMap, Latency,
    MachineResult, Misses, Sample, SamplingError, SiteMisses, StartUp, Traffic,
};
pub use room::available_bytes;
pub use simulation::trial::{Stalls, Trial};
