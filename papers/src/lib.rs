//! What the papers behind the models measured.
//!
//! A [`Workload`] is written as a trace. An [`Experiment`] records or generates its traces in a
//! [`Lab`], replays them, and gives [`Finding`]s that set our figures beside the paper's.
//!
//! ```no_run
//! use heapsmith_papers::{Pattern, Workload};
//!
//! let mut workload = Workload::new(Pattern::Pipeline);
//! workload.threads = Some(8);
//! println!("{} calls", workload.write("pipeline.hst".as_ref())?.calls());
//! # Ok::<(), anyhow::Error>(())
//! ```

mod experiments;
mod finding;
mod lab;
mod workload;

pub use experiments::{Experiment, insert_rows, load_memcached};
pub use finding::Finding;
pub use lab::Lab;
pub use workload::{Pattern, Workload};
