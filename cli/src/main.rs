//! The `heapsmith` command: arguments and wiring only.

mod allocators;
mod arguments;
mod bench;
mod check;
mod claim;
mod compare;
mod demo;
mod demo_misses;
mod demo_workload;
mod exit;
mod export;
mod folder;
mod guest;
mod import;
mod info;
mod layout;
mod manual;
mod out_of_memory;
mod outputs;
mod papers;
mod progress;
mod record;
mod report;
mod supervision;
mod synth;
mod tools;
mod tune;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use heapsmith_tracer::Language;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

use crate::arguments::{Arguments, Command};
use crate::supervision::{Starts, supervised};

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
    let _claim = outputs::check(&command)?;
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
        | Command::Allocators(_)
        | Command::Machine(_)
        | Command::Completions { .. }
        | Command::DemoWorkload(_)
        | Command::InsertWorkload { .. }
        | Command::MemcachedWorkload { .. } => run(command),
        _ => supervised(Starts::Tools, || run(command)),
    }
}

fn run(command: Command) -> Result<ExitCode> {
    let done = |()| ExitCode::SUCCESS;
    match command {
        Command::Tune(arguments) => tune::run(&arguments),
        Command::Bench(arguments) => bench::run(&arguments),
        Command::Demo(arguments) => demo::run(&arguments).map(done),
        Command::Record(arguments) => record::run(arguments),
        Command::Recorder(arguments) => record::write_library(&arguments).map(done),
        Command::Cc(arguments) => tools::compile(Language::C, &arguments),
        Command::Cxx(arguments) => tools::compile(Language::Cxx, &arguments),
        Command::Doctor(arguments) => tools::doctor(&arguments).map(done),
        Command::Import(arguments) => import::run(&arguments).map(done),
        Command::Export(arguments) => export::run(&arguments).map(done),
        Command::Info(arguments) => info::run(&arguments).map(done),
        Command::Compare(arguments) => compare::run(&arguments).map(done),
        Command::Allocators(arguments) => allocators::list(&arguments).map(done),
        Command::Place(arguments) => allocators::place(&arguments).map(done),
        Command::Generate(arguments) => papers::generate(&arguments).map(done),
        Command::Reproduce(arguments) => papers::reproduce(&arguments).map(done),
        Command::Machine(arguments) => compare::show_machine(&arguments).map(done),
        Command::Synth(arguments) => synth::run(&arguments).map(done),
        Command::Check(arguments) => check::run(&arguments),
        Command::LeastRam(arguments) => guest::run(&arguments).map(done),
        Command::Completions { shell } => manual::completions(shell).map(done),
        Command::Man { output } => manual::man(output.as_deref()).map(done),
        Command::DemoWorkload(arguments) => demo_workload::run(&arguments).map(done),
        Command::InsertWorkload { database, rows } => {
            heapsmith_papers::insert_rows(&database, rows).map(done)
        }
        Command::MemcachedWorkload { port } => heapsmith_papers::load_memcached(port).map(done),
    }
}

/// Writes a result to standard output. A reader that has seen enough, as `head` does, is no error.
fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

/// Writes a message to standard error, if that is still open.
fn tell(message: &str) {
    let _ = writeln!(std::io::stderr(), "heapsmith: {message}");
}
