//! The command line. The comments here are its `--help`.

mod comparing;
mod designing;
mod examples;
mod explaining;
mod papers;
mod recording;
mod running;
mod traces;
pub mod values;

use std::path::PathBuf;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

pub use self::comparing::*;
pub use self::designing::*;
pub use self::explaining::*;
pub use self::papers::*;
pub use self::recording::*;
pub use self::running::*;
pub use self::traces::*;

/// Record how a program uses its heap, compare allocators on it, and generate its own.
#[derive(Parser)]
#[command(name = "heapsmith", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

impl Arguments {
    /// With the examples.
    pub fn grammar() -> clap::Command {
        // A negative number is then refused for what it is, and not as an unknown option.
        let with_negatives = |option: clap::Arg| {
            let takes_value = option.get_long().is_some() && option.get_action().takes_values();
            if takes_value { option.allow_negative_numbers(true) } else { option }
        };
        examples::added_to(
            Self::command().mut_subcommands(|command| command.mut_args(with_negatives)),
        )
    }

    /// Exits after `--help` or a wrong usage.
    pub fn given() -> Self {
        Self::from_arg_matches(&Self::grammar().get_matches()).unwrap_or_else(|error| error.exit())
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Record a program, generate its allocator, race that against the others, and say what to use
    Tune(TuneArguments),
    /// Run a program on each allocator in turn, and say which differences are real
    Bench(BenchArguments),
    /// Record, generate, compare and verify, on a built-in SQLite workload
    Demo(DemoArguments),
    /// Store the allocator calls of a program, or of a running process, as a trace
    Record(RecordArguments),
    /// Write the recorder as a library to link in, for static programs, custom allocators and guests
    Recorder(RecorderArguments),
    /// Clang, for building a C program that `record --tracer llvm` can follow
    Cc(CompilerArguments),
    /// The same for C++
    #[command(name = "c++")]
    Cxx(CompilerArguments),
    /// Say which tracers and allocators are present, and how to get the others
    Doctor(DoctorArguments),
    /// Turn another tool's log, or exported text, into a trace
    Import(ImportArguments),
    /// Write a trace as text, or for pprof, flame graphs or Perfetto
    Export(ExportArguments),
    /// Check a trace and show its totals, top allocation sites, sizes and lifetimes
    Info(InfoArguments),
    /// Split resident memory into its parts, name the sites that pin it, and say what would help
    Explain(ExplainArguments),
    /// Show which sites changed between two traces, and exit with 3 if the heap has grown too much
    Diff(DiffArguments),
    /// Replay traces on several allocators, show memory, latency and misses, and recommend one
    Compare(CompareArguments),
    /// List the allocators that `compare` takes, with their parameters
    Allocators(AllocatorsArguments),
    /// Print the address that one allocator gives to each call of a trace
    Place(PlaceArguments),
    /// Write one of the papers' synthetic workloads as a trace
    Generate(GenerateArguments),
    /// Run the papers' experiments on the models, and show both results
    Reproduce(ReproduceArguments),
    /// Print a machine as TOML, to read or to edit for `compare --machine`
    Machine(MachineArguments),
    /// Generate a C allocator from traces, or from an edited design.toml
    Synth(SynthArguments),
    /// Check a design against new traces, and exit with 3 if it has gone stale
    Check(CheckArguments),
    /// Find the least RAM in which a guest under QEMU passes a check
    LeastRam(LeastRamArguments),
    /// Print a shell's completions
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Print the manual page
    Man {
        /// Write it, and one for each command, into this folder
        #[arg(short, long, value_name = "DIR")]
        output: Option<PathBuf>,
    },
    #[command(hide = true)]
    DemoWorkload(WorkloadArguments),
    #[command(hide = true)]
    InsertWorkload { database: PathBuf, rows: u64 },
    #[command(hide = true)]
    MemcachedWorkload { port: u16 },
}
