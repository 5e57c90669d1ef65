//! The whole job for one program: record it, design its allocator, race changes to that on the real
//! program, replay the trace on the winner and on the peers, run the program on each, and give a
//! [`Verdict`]. A [`GuestJob`] does the like for a guest under QEMU, which it builds for each step.
//!
//! ```no_run
//! use heapsmith_bench::{Input, Plan};
//! use heapsmith_synth::{Requirements, Target};
//! use heapsmith_tuning::Job;
//!
//! let plan = Plan::new(vec!["ls".into(), "-R".into()], Input::none());
//! let job = Job::new(plan, Requirements::new(None, None, Target::Linux), "tuned".as_ref());
//! let tuning = job.run(&|_| ())?;
//! println!("{:?}", tuning.verdict().winner);
//! tuning.publish(Vec::new())?;
//! # Ok::<(), anyhow::Error>(())
//! ```

mod ceiling;
mod guest;
mod job;
mod odds;
mod race;
mod tuning;
mod unfinished;
mod verdict;

pub use ceiling::Ceiling;
pub use guest::{GuestFigure, GuestJob, GuestOutcome, GuestTuning, GuestVerdict, LIBRARY_VARIABLE};
pub use job::{Designed, Event, Job, Step};
pub use race::Gain;
pub use tuning::{GENERATED, TRACE_FILE, Tuning};
pub use unfinished::{Identity, UNFINISHED_FOLDER};
pub use verdict::Verdict;
