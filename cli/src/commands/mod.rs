//! A module for each command. Each turns its arguments into calls of the libraries, and prints.

mod allocators;
mod bench;
mod check;
mod compare;
mod demo;
mod demo_workload;
mod diff;
mod explain;
mod export;
mod import;
mod info;
mod least_ram;
mod manual;
mod papers;
pub mod record;
pub mod synth;
mod tools;
pub mod tune;

use std::process::ExitCode;

use anyhow::Result;
use heapsmith_tracer::Language;

use crate::arguments::Command;

pub fn run(command: Command) -> Result<ExitCode> {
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
        Command::Explain(arguments) => explain::run(&arguments).map(done),
        Command::Diff(arguments) => diff::run(&arguments),
        Command::Compare(arguments) => compare::run(&arguments).map(done),
        Command::Allocators(arguments) => allocators::list(&arguments).map(done),
        Command::Place(arguments) => allocators::place(&arguments).map(done),
        Command::Generate(arguments) => papers::generate(&arguments).map(done),
        Command::Reproduce(arguments) => papers::reproduce(&arguments).map(done),
        Command::Machine(arguments) => compare::show_machine(&arguments).map(done),
        Command::Synth(arguments) => synth::run(&arguments).map(done),
        Command::Check(arguments) => check::run(&arguments),
        Command::LeastRam(arguments) => least_ram::run(&arguments).map(done),
        Command::Completions { shell } => manual::completions(shell).map(done),
        Command::Man { output } => manual::man(output.as_deref()).map(done),
        Command::DemoWorkload(arguments) => demo_workload::run(&arguments).map(done),
        Command::InsertWorkload { database, rows } => {
            heapsmith_papers::insert_rows(&database, rows).map(done)
        }
        Command::MemcachedWorkload { port } => heapsmith_papers::load_memcached(port).map(done),
    }
}
