//! Starts, drives and stops other programs, and leaves none behind.
//!
//! A [`Group`] is a child with all that it starts. A [`Drive`] keeps a server busy with a client, and
//! [`Interrupts`] turn Ctrl-C into an orderly stop. A [`Supervision`] does that for work that cannot stop
//! by itself.
//!
//! ```no_run
//! use std::process::Command;
//!
//! use heapsmith_runner::{Drive, Interrupts};
//!
//! let drive = Drive::new("redis-benchmark -n 1000");
//! let ending = drive.run(&mut Command::new("redis-server"), &mut Interrupts::catch()?)?;
//! # Ok::<(), anyhow::Error>(())
//! ```

pub mod cache;
mod drive;
mod family;
mod foreground;
mod interrupts;
mod listening;
mod memory_file;
mod output;
mod preload;
mod process;
mod supervisor;

pub use drive::{Drive, Ending, shell};
pub use family::descendants_of;
pub use foreground::run_in_foreground;
pub use interrupts::Interrupts;
pub use memory_file::{memory_file, memory_file_with, path_of};
pub use output::tail;
pub use preload::Preload;
pub use process::{Group, POLL};
pub use supervisor::{Role, Supervision, Worker};
