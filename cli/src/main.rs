//! The `heapsmith` command: arguments and wiring only.

mod arguments;
mod commands;
mod output;
mod process;

use std::process::ExitCode;

use anyhow::Result;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

use crate::arguments::{Arguments, Command};
use crate::commands::{record, run};
use crate::process::exit;
use crate::process::supervision::{Starts, supervised};

fn main() -> ExitCode {
    spare_address_space();
    exit::code_of(start(Arguments::given().command))
}

/// `ulimit -v` and `-d` count addresses, used or not. glibc would reserve 64 MiB of them for each
/// thread, and keep those of the tables that an earlier replay has freed.
fn spare_address_space() {
    let is_limited = |kind| getrlimit(kind).is_ok_and(|(limit, _)| limit != RLIM_INFINITY);
    if is_limited(Resource::RLIMIT_AS) || is_limited(Resource::RLIMIT_DATA) {
        #[cfg(target_env = "gnu")]
        for (setting, value) in [(libc::M_ARENA_MAX, 1), (libc::M_MMAP_THRESHOLD, 256 << 10)] {
            // SAFETY: it takes two numbers, and no other thread is running yet.
            unsafe { libc::mallopt(setting, value) };
        }
    }
}

fn start(command: Command) -> Result<ExitCode> {
    let _claim = output::guard::check(&command)?;
    match command {
        Command::Tune(ref it) => {
            record::build_tracer(record::method(None, it.accesses).0);
            supervised(Starts::UsersProgram, || run(command))
        }
        Command::Bench(_) => supervised(Starts::UsersProgram, || run(command)),
        // These pass signals on to their programs, or become them.
        Command::Record(_) | Command::LeastRam(_) | Command::Cc(_) | Command::Cxx(_) => {
            run(command)
        }
        // These start no program, and have no temporary files.
        Command::Info(_)
        | Command::Diff(_)
        | Command::Allocators(_)
        | Command::Machine(_)
        | Command::Completions { .. }
        | Command::DemoWorkload(_)
        | Command::InsertWorkload { .. }
        | Command::MemcachedWorkload { .. } => run(command),
        _ => supervised(Starts::Tools, || run(command)),
    }
}
