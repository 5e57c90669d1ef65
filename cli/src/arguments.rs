//! The command line. The comments here are its `--help`.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use bytesize::ByteSize;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
use heapsmith_papers::{Experiment, Pattern};
use heapsmith_trace::{LogFormat, MAX_STACK_DEPTH, Trace};
use strum::VariantNames;

/// Record how a program uses its heap, compare allocators on it, and generate its own.
#[derive(Parser)]
#[command(name = "heapsmith", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Record, generate, compare and verify, on a built-in SQLite workload
    Demo(DemoArguments),
    /// Run a program and store its allocator calls as a trace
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
    /// Write a trace as text, for scripts and bug reports
    Export(ExportArguments),
    /// Check a trace and show its totals, top allocation sites, sizes and lifetimes
    Info(InfoArguments),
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
    #[command(hide = true)]
    DemoWorkload(WorkloadArguments),
    #[command(hide = true)]
    InsertWorkload { database: PathBuf, rows: u64 },
    #[command(hide = true)]
    MemcachedWorkload { port: u16 },
}

#[derive(Args)]
pub struct DemoArguments {
    /// Keep the traces, the allocator and a report in this folder
    #[arg(short, long, value_name = "DIR")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
pub struct WorkloadArguments {
    pub rows: u32,
    pub seed: u64,
    /// Fail unless malloc is a generated allocator's
    #[arg(long)]
    pub expect_generated: bool,
}

#[derive(Args)]
#[command(group(ArgGroup::new("waits").args(["drive", "tracer"]).multiple(true)))]
pub struct RecordArguments {
    /// Where to store the trace; those of other processes go beside it, as T.PROGRAM.PID.hst
    #[arg(short, long, value_name = "T.hst", default_value = "trace.hst")]
    pub output: PathBuf,
    /// Keep no traces of other processes
    #[arg(long)]
    pub one_trace: bool,
    /// Record no call stacks, which is quicker
    #[arg(long, conflicts_with = "stack_depth")]
    pub no_stacks: bool,
    /// The most frames to keep of each call stack [default: 64]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(..=MAX_STACK_DEPTH as i64))]
    pub stack_depth: Option<u16>,
    /// Let malloc_usable_size report the allocator's slack, not the requested size
    #[arg(long)]
    pub real_usable_size: bool,
    /// How to observe the program [default: preload; with accesses, dynamorio]
    #[arg(long, ignore_case = true)]
    pub tracer: Option<Tracer>,
    /// Which memory accesses to record [default: sampled; with the preload tracer, none]
    #[arg(long, ignore_case = true)]
    pub accesses: Option<Accesses>,
    /// For a server: once it is ready, run this shell command, then stop it with SIGTERM
    #[arg(long, value_name = "CLIENT")]
    pub drive: Option<String>,
    /// A shell command that succeeds once the server is ready [default: it listens on a socket]
    #[arg(long, value_name = "PROBE", requires = "drive")]
    pub ready: Option<String>,
    /// How long a server may take to become ready and to stop, or a guest to boot [default: 30]
    #[arg(long, value_name = "SECONDS", requires = "waits")]
    pub patience: Option<u64>,
    /// How records leave a guest [default: port]
    #[arg(long, ignore_case = true, requires = "tracer")]
    pub channel: Option<Channel>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Tracer {
    /// Allocator calls only, of a dynamically linked program
    Preload,
    /// Accesses too, of a program built with `heapsmith cc`
    Llvm,
    /// Accesses too, of an unmodified program
    Dynamorio,
    /// Allocator calls of a guest that has the recorder built in; the command is QEMU's
    Qemu,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Channel {
    /// An I/O port, which needs nothing of the guest's memory
    Port,
    /// A ring in the guest's RAM, for long runs
    Memory,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Target {
    Linux,
    /// No C library, system calls or thread-local storage
    Freestanding,
    /// An external library for Unikraft
    Unikraft,
}

#[derive(Args)]
#[command(group(ArgGroup::new("checks").args(["expect", "check"]).multiple(true).required(true)))]
pub struct LeastRamArguments {
    /// The guest passes once this text appears in QEMU's output
    #[arg(long, value_name = "TEXT")]
    pub expect: Option<String>,
    /// Or, after that, once this shell command succeeds; it is tried until then
    #[arg(long, value_name = "CLIENT")]
    pub check: Option<String>,
    /// How long one boot may take to pass [default: 60]
    #[arg(long, value_name = "SECONDS")]
    pub patience: Option<u64>,
    /// A size passes only if this many boots in a row do
    #[arg(long, value_name = "N", default_value = "1")]
    pub boots: NonZero<u32>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// QEMU and its arguments, with an -m that is enough
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Accesses {
    None,
    Sampled,
    All,
}

#[derive(Args)]
#[command(disable_help_flag = true)]
pub struct CompilerArguments {
    /// Mark the calls in this heapsmith_marks.txt, in place of reporting accesses; it must come first
    #[arg(long, value_name = "FILE")]
    pub marks: Option<PathBuf>,
    /// For clang
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    pub arguments: Vec<OsString>,
}

#[derive(Args)]
pub struct DoctorArguments {
    /// Build now what would be built on first use, and fail if that is not possible
    #[arg(long)]
    pub build: bool,
}

#[derive(Args)]
pub struct RecorderArguments {
    /// The folder for the library, its header and the linker's options
    #[arg(short, long, value_name = "DIR")]
    pub output: PathBuf,
    /// Where the recorder will run
    #[arg(long, default_value = "linux", ignore_case = true)]
    pub target: Target,
}

#[derive(Args)]
pub struct ImportArguments {
    /// The log, plain or as .gz, .zst or .zip; - for standard input
    #[arg(value_name = "FILE")]
    pub log: PathBuf,
    /// Where to store the trace
    #[arg(short, long, value_name = "T.hst")]
    pub output: PathBuf,
    /// The log's format [default: told from its content]
    #[arg(long, value_name = "NAME", ignore_case = true, value_parser = log_format())]
    pub format: Option<LogFormat>,
    /// Which of the log's processes to keep [default: the one with the most calls]
    #[arg(long, value_name = "PID")]
    pub process: Option<u32>,
    /// Take the likeliest reading of interleaved or missing calls, instead of refusing the log
    #[arg(long)]
    pub guess: bool,
}

fn log_format() -> impl TypedValueParser<Value = LogFormat> {
    let formats = || LogFormat::ALL.iter().copied();
    PossibleValuesParser::new(formats().map(LogFormat::name)).try_map(move |name| {
        formats().find(|format| format.name().eq_ignore_ascii_case(&name)).ok_or("unknown format")
    })
}

#[derive(Args)]
pub struct ExportArguments {
    #[arg(value_name = "T.hst")]
    pub trace: PathBuf,
    /// Where to write the text [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Args)]
pub struct Reading {
    /// Use a cut or damaged trace as far as it is whole, instead of refusing it
    #[arg(long)]
    salvage: bool,
}

impl Reading {
    pub fn open(&self, path: &Path) -> Result<Trace, heapsmith_trace::Error> {
        if self.salvage { Trace::salvage(path) } else { Trace::open(path) }
    }

    pub fn open_all(&self, paths: &[PathBuf]) -> Result<Vec<Trace>, heapsmith_trace::Error> {
        paths.iter().map(|path| self.open(path)).collect()
    }
}

#[derive(Args)]
pub struct InfoArguments {
    #[arg(value_name = "T.hst")]
    pub trace: PathBuf,
    /// How many sites to show by each measure
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub top: usize,
    /// Look through this function too, to its callers; may be repeated
    #[arg(long = "wrapper", value_name = "FUNCTION")]
    pub wrappers: Vec<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Args)]
pub struct CompareArguments {
    #[arg(value_name = "T.hst", required = true)]
    pub traces: Vec<PathBuf>,
    /// Real ones such as glibc, mimalloc or lib:PATH, and models such as tlsf, tinyalloc:blocks=200000,
    /// tlsf+pools@liblwip, halo or design:PATH; see `heapsmith allocators` [default: all that are installed]
    #[arg(long, value_name = "A,B,...")]
    pub allocators: Vec<String>,
    /// Whose caches and TLBs to simulate: generic, intel, amd, arm, tiered, host or FILE.toml,
    /// each with any of +vm, +huge, +unikraft, +osv, +ukl, +linux-pti
    #[arg(long = "machine", value_name = "M,N,...", default_value = "generic")]
    pub machines: Vec<String>,
    /// Run real allocators under DynamoRIO too, to count the misses that they add themselves
    #[arg(long, conflicts_with = "placement_only")]
    pub trace_allocators: bool,
    /// Timed replays of each real allocator [default: 5]
    #[arg(long, value_name = "N")]
    pub rounds: Option<NonZero<usize>>,
    /// Leave out the timed replays
    #[arg(long, conflicts_with = "rounds")]
    pub no_timing: bool,
    /// Work out footprint and fragmentation only, which is much quicker
    #[arg(long, conflicts_with = "rounds")]
    pub placement_only: bool,
    /// Find each model's smallest heap even with --placement-only
    #[arg(long)]
    pub smallest_heap: bool,
    /// Also recommend the fastest allocator that needs no more than this, as in 64MiB
    #[arg(long, value_name = "SIZE")]
    pub max_heap: Option<ByteSize>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Also write the tables and a chart as a page
    #[arg(long, value_name = "F.html")]
    pub report: Option<PathBuf>,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Args)]
pub struct AllocatorsArguments {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct PlaceArguments {
    #[arg(value_name = "T.hst")]
    pub trace: PathBuf,
    /// One of those that `compare` takes
    #[arg(long, value_name = "NAME")]
    pub allocator: String,
    /// Where a model's heap starts [default: 0x100000000000]
    #[arg(long, value_name = "ADDRESS", value_parser = clap_num::maybe_hex::<u64>)]
    pub base: Option<u64>,
    #[command(flatten)]
    pub reading: Reading,
}

fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse())
}

#[derive(Args)]
pub struct GenerateArguments {
    /// Threads free their own objects (bulk), their neighbour's (pipeline) or anyone's (random);
    /// fill never frees; l4-mix has the L4 kernel's sizes. The defaults are the papers' numbers
    #[arg(ignore_case = true, value_parser = one_of::<Pattern>())]
    pub pattern: Pattern,
    /// Where to store the trace
    #[arg(short, long, value_name = "T.hst")]
    pub output: PathBuf,
    /// How many take turns
    #[arg(long, value_name = "N")]
    pub threads: Option<u32>,
    /// Objects for each thread, in each round
    #[arg(long, value_name = "N")]
    pub count: Option<u64>,
    /// Of each object, as in 1300 or 4KiB
    #[arg(long)]
    pub size: Option<ByteSize>,
    /// Ask for this alignment
    #[arg(long, value_name = "SIZE")]
    pub align: Option<ByteSize>,
    /// How often the pattern repeats
    #[arg(long, value_name = "N")]
    pub rounds: Option<u64>,
    /// For the random choices
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
    /// Use mmap and munmap in place of malloc and free
    #[arg(long)]
    pub mappings: bool,
}

#[derive(Args)]
pub struct ReproduceArguments {
    /// Those to run [default: all]
    #[arg(ignore_case = true, value_name = "EXPERIMENT", value_parser = one_of::<Experiment>())]
    pub experiments: Vec<Experiment>,
    /// Keep the traces in this folder
    #[arg(short, long, value_name = "DIR")]
    pub output: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct MachineArguments {
    /// A preset (generic, intel, amd, arm, tiered, host), or a file to check
    #[arg(value_name = "NAME")]
    pub machine: String,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Goal {
    Balanced,
    Speed,
    Memory,
}

#[derive(Args)]
pub struct SynthArguments {
    /// Traces to design for, or one design.toml to build as it stands; off Linux, traces after it size its heap
    #[arg(value_name = "T.hst", required = true)]
    pub inputs: Vec<PathBuf>,
    /// The folder for design.toml, the C source and, for Linux, the shared library
    #[arg(short, long, value_name = "DIR")]
    pub output: PathBuf,
    /// How to trade time against memory [default: balanced]
    #[arg(long, ignore_case = true)]
    pub goal: Option<Goal>,
    /// Where the allocator will run
    #[arg(long, default_value = "linux", ignore_case = true)]
    pub target: Target,
    /// The most memory that it may take on these traces, such as 64MiB; without --goal, the fastest that keeps to it
    #[arg(long, value_name = "SIZE")]
    pub max_heap: Option<ByteSize>,
    /// Encode free lists, add guard pages, and stop at a double or invalid free
    #[arg(long)]
    pub harden: bool,
    /// With 8, a size that is no multiple of 16 may be aligned to only 8 [default: 16]
    #[arg(long, value_name = "BYTES", value_parser = PossibleValuesParser::new(["8", "16"]).try_map(|bytes| bytes.parse::<u32>()))]
    pub alignment: Option<u32>,
    #[command(flatten)]
    pub search: SearchArguments,
    #[command(flatten)]
    pub layout: LayoutArguments,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "The search, for Linux")]
pub struct SearchArguments {
    /// A trace of another input, to judge designs by and not to make them from
    #[arg(long, value_name = "T.hst")]
    pub held_out: Vec<PathBuf>,
    /// The same traces and seed give the same finalists [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Take the model's choice, so that the C is the same on every run
    #[arg(long)]
    pub no_timing: bool,
    /// Take this finalist, as an earlier run numbered it, with no timing
    #[arg(long, value_name = "N")]
    pub finalist: Option<NonZero<usize>>,
    /// Real allocators to time beside the finalists, as for `compare` [default: those installed]
    #[arg(long, value_name = "A,B", conflicts_with_all = ["no_timing", "finalist"])]
    pub peers: Vec<String>,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Layout")]
pub struct LayoutArguments {
    /// Look for groups of objects that gain from spans of their own [default if a trace has accesses]
    #[arg(long)]
    pub groups: bool,
    /// Do not look for any
    #[arg(long, conflicts_with_all = ["groups", "dram"])]
    pub no_groups: bool,
    /// Give a module, function, file or FILE:LINE spans of its own; * and ? are wildcards
    #[arg(long, value_name = "COMPONENT")]
    pub pool: Vec<String>,
    /// Fill this much fast memory with the most used objects; not for Linux
    #[arg(long, value_name = "SIZE", conflicts_with = "groups")]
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
    #[arg(long, value_name = "PERCENT", default_value_t = 25)]
    pub time_tolerance: u32,
    /// How much more memory
    #[arg(long, value_name = "PERCENT", default_value_t = 5)]
    pub memory_tolerance: u32,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub reading: Reading,
}
