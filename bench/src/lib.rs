//! Runs a real program under several allocators, and says which differences are real.
//!
//! A [`Plan`] names the program and how to judge it. [`Benchmark::run`] checks that each contender
//! takes over `malloc`, and then runs them all in shuffled rounds. Each [`Figure`] has an [`Estimate`],
//! and between two allocators a [`Difference`].
//!
//! ```no_run
//! use heapsmith_bench::{Benchmark, Figure, Input, Plan};
//! use heapsmith_simulator::Contender;
//!
//! let plan = Plan::new(vec!["ls".into(), "-R".into()], Input::none());
//! let contenders = [Contender::current(), Contender::parse("jemalloc")?];
//! let found = Benchmark::run(&plan, &contenders, &|_, _| ())?;
//! println!("{:?}", found.difference(&found.results[1], &found.results[0], Figure::WallTime));
//! # Ok::<(), anyhow::Error>(())
//! ```
//!
//! Other things can be timed by the same method, with [`in_shuffled_rounds`], [`Plan::run_once`] and
//! [`Estimate::of_ratios`].

mod decision;
mod heats;
mod input;
mod looks;
mod meter;
mod output;
mod plan;
mod probe;
mod results;
mod rounds;
mod run;
#[cfg(test)]
mod simulated;
mod statistics;
mod takeover;
mod turns;

pub use decision::{Decision, LEAST_GAIN};
pub use heats::{Heats, Lap};
pub use input::Input;
pub use output::{Metric, OutputCheck};
pub use plan::{Plan, Turning};
pub use results::{Benchmark, Change, Difference, Figure, NOTABLE_CHANGE, Outcome};
pub use rounds::{Measurement, in_shuffled_rounds};
pub use statistics::Estimate;
