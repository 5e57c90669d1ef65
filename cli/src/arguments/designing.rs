//! Of the commands that make and check designs.

use std::num::NonZero;
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use heapsmith_synth::Goal;

use super::{Processes, Reading, values};

#[derive(Args)]
pub struct SynthArguments {
    /// Traces to design for, or one design.toml to build as it stands; off Linux, traces after it size its heap
    #[arg(value_name = "T.hst", required = true)]
    pub inputs: Vec<PathBuf>,
    /// The folder for design.toml, the C source and, for Linux, the shared library
    #[arg(short, long, value_name = "DIR")]
    pub output: PathBuf,
    /// How to trade time against memory [default: balanced]
    #[arg(long, ignore_case = true, value_parser = goal_parser())]
    pub goal: Option<Goal>,
    /// Where the allocator will run [default: linux, or elf-loader for a design.toml that says so]
    #[arg(long, ignore_case = true)]
    pub target: Option<Target>,
    /// The most memory that it may take on these traces, such as 64MiB; without --goal, the best for speed that keeps to it
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    pub max_heap: Option<ByteSize>,
    /// Encode free lists, add guard pages, and stop at a double or invalid free
    #[arg(long)]
    pub harden: bool,
    /// With 8, a size that is no multiple of 16 may be aligned to only 8 [default: 16]
    #[arg(long, value_name = "BYTES", value_parser = alignment_parser())]
    pub alignment: Option<u32>,
    #[command(flatten)]
    pub search: SearchArguments,
    #[command(flatten)]
    pub layout: LayoutArguments,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub processes: Processes,
}

pub fn alignment_parser() -> impl TypedValueParser<Value = u32> {
    PossibleValuesParser::new(["8", "16"]).try_map(|bytes| bytes.parse::<u32>())
}

pub fn goal_parser() -> impl TypedValueParser<Value = Goal> {
    PossibleValuesParser::new(Goal::ALL.map(Goal::name)).try_map(Goal::try_from)
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Target {
    Linux,
    /// No C library, system calls or thread-local storage
    Freestanding,
    /// An external library for Unikraft
    Unikraft,
    /// A Linux program on Unikraft's ELF loader
    ElfLoader,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "The search")]
pub struct SearchArguments {
    /// A trace of another input, to judge designs by and not to make them from
    #[arg(long, value_name = "T.hst")]
    pub held_out: Vec<PathBuf>,
    /// The same traces and seed give the same finalists [default: 0]
    #[arg(long, value_name = "N", value_parser = values::at_least::<u64, 0>)]
    pub seed: Option<u64>,
    /// Take the estimator's choice, so that the C is the same on every run
    #[arg(long)]
    pub no_timing: bool,
    /// Take this finalist, as an earlier run numbered it, with no timing
    #[arg(long, value_name = "N", value_parser = values::at_least::<NonZero<usize>, 1>)]
    pub finalist: Option<NonZero<usize>>,
    /// For Linux: real allocators to time beside the finalists, as for `compare` [default: those installed]
    #[arg(long, value_name = "A,B", conflicts_with_all = ["no_timing", "finalist"])]
    pub peers: Vec<String>,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Layout")]
pub struct LayoutArguments {
    /// Look for groups of objects that gain from spans of their own, on simulated caches
    /// [default: only for long-lived objects that hold on to memory]
    #[arg(long)]
    pub groups: bool,
    /// Do not look for any
    #[arg(long, conflicts_with_all = ["groups", "dram"])]
    pub no_groups: bool,
    /// Give a module, function, file or FILE:LINE spans of its own; * and ? are wildcards
    #[arg(long, value_name = "COMPONENT")]
    pub pool: Vec<String>,
    /// Fill this much fast memory with the most used objects; not for Linux
    #[arg(long, value_name = "SIZE", conflicts_with = "groups", value_parser = values::size)]
    pub dram: Option<ByteSize>,
    /// How the allocator knows its callers [default: marks off Linux and for the llvm tracer, else addresses]
    #[arg(long, ignore_case = true)]
    pub contexts: Option<Contexts>,
    /// The caches to judge groups on, as for `compare` [default: generic]
    #[arg(long, value_name = "NAME")]
    pub machine: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Contexts {
    /// Return addresses, in the very binaries that were traced
    Addresses,
    /// Marks that `heapsmith cc --marks` adds in a build from source
    Marks,
}

#[derive(Args)]
pub struct CheckArguments {
    /// The design in use
    #[arg(value_name = "design.toml")]
    pub design: PathBuf,
    /// Traces of the program as it is now
    #[arg(value_name = "T.hst", required = true)]
    pub traces: Vec<PathBuf>,
    /// How much more time than a fresh design it may take
    #[arg(long, value_name = "PERCENT", default_value_t = 25, value_parser = values::at_least::<u32, 0>)]
    pub time_tolerance: u32,
    /// How much more memory
    #[arg(long, value_name = "PERCENT", default_value_t = 5, value_parser = values::at_least::<u32, 0>)]
    pub memory_tolerance: u32,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub processes: Processes,
}
