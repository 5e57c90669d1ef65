//! Of the commands that run a program on several allocators.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::{ArgGroup, Args, ValueEnum};
use heapsmith_synth::Goal;

use super::{Accesses, Channel, Reporting, alignment_parser, goal_parser, values};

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
#[command(group(ArgGroup::new("waits").args(["drive"])))]
pub struct BenchArguments {
    /// Any of current, glibc, jemalloc, mimalloc, tcmalloc, mimalloc3, snmalloc and lib:PATH; the
    /// first is the baseline [default: current, and all that are installed]
    #[arg(long, value_name = "A,B,...")]
    pub allocators: Vec<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub reporting: Reporting,
    #[command(flatten)]
    pub running: Running,
}

#[derive(Args)]
#[command(group(ArgGroup::new("waits").args(["drive", "tracer"]).multiple(true)))]
#[command(group(ArgGroup::new("answers").args(["drive", "expect"]).multiple(true)))]
pub struct TuneArguments {
    /// The folder for the allocator, the trace and report.html
    #[arg(short, long, value_name = "DIR")]
    pub output: PathBuf,
    /// How to trade time against memory [default: balanced]
    #[arg(long, ignore_case = true, value_parser = goal_parser())]
    pub goal: Option<Goal>,
    /// Design from this trace of another input, so that the command is a fair test; may be repeated
    #[arg(long, value_name = "T.hst")]
    pub train: Vec<PathBuf>,
    /// The peers, as for `compare`; models are only replayed [default: those installed, and tlsf]
    #[arg(long, value_name = "A,B,...")]
    pub allocators: Vec<String>,
    /// The most memory that it may take on the trace, such as 64MiB
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    pub max_heap: Option<ByteSize>,
    /// Generate it as `synth --harden` does
    #[arg(long)]
    pub harden: bool,
    /// As for `synth` [default: 16]
    #[arg(long, value_name = "BYTES", value_parser = alignment_parser())]
    pub alignment: Option<u32>,
    /// Record memory accesses too, with DynamoRIO, and lay the heap out by them [default: none]
    #[arg(long, ignore_case = true)]
    pub accesses: Option<Accesses>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub running: Running,
    #[command(flatten)]
    pub guest: Guest,
}

#[derive(Args)]
#[command(next_help_heading = "A guest")]
pub struct Guest {
    /// The command is QEMU's, with -kernel and -m
    #[arg(long, ignore_case = true, requires_all = ["build", "answers"],
          conflicts_with_all = ["allocators", "accesses", "turns", "warmup", "allow_failure", "ignore_output"])]
    pub tracer: Option<GuestTracer>,
    /// A shell command that builds the image with the library in $HEAPSMITH_LIBRARY, if that is not empty
    #[arg(long, value_name = "COMMAND", requires = "tracer")]
    pub build: Option<String>,
    /// The answer, which the guest or the --drive command must print; the workload ends with it
    #[arg(long, value_name = "TEXT", requires = "tracer", allow_hyphen_values = true,
          value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub expect: Option<String>,
    /// Which kind of library the build gets [default: by the image]
    #[arg(long, ignore_case = true, requires = "tracer")]
    pub target: Option<GuestTarget>,
    /// Give a function, file or FILE:LINE spans of its own, as for `synth`
    #[arg(long, value_name = "COMPONENT", requires = "tracer")]
    pub pool: Vec<String>,
    /// How records leave the guest [default: port]
    #[arg(long, ignore_case = true, requires = "tracer")]
    pub channel: Option<Channel>,
    /// A size of RAM passes only if this many boots in a row do [default: 1]
    #[arg(long, value_name = "N", requires = "tracer", value_parser = values::at_least::<NonZero<u32>, 1>)]
    pub boots: Option<NonZero<u32>>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum GuestTracer {
    Qemu,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum GuestTarget {
    /// C files for any kernel
    Freestanding,
    /// An external library for Unikraft
    Unikraft,
    /// A library to preload on Unikraft's ELF loader, designed from --train
    ElfLoader,
}

#[derive(Args)]
#[command(next_help_heading = "The runs")]
pub struct Running {
    /// For a server: once it is ready, run this shell command, then stop it with SIGTERM
    #[arg(long, value_name = "CLIENT")]
    pub drive: Option<String>,
    /// A shell command that succeeds once the server is ready [default: it listens on a socket]
    #[arg(long, value_name = "PROBE", requires = "drive")]
    pub ready: Option<String>,
    /// How long a server may take to become ready and to stop, or a guest to pass [default: 30, and 60]
    #[arg(long, value_name = "SECONDS", requires = "waits", value_parser = values::seconds)]
    pub patience: Option<u64>,
    /// Take a figure from the client's or program's output: the last match, or its first group
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    pub metric: Option<String>,
    /// What to call that figure [default: the words of the REGEX]
    #[arg(long, value_name = "NAME", requires = "metric")]
    pub metric_name: Option<String>,
    /// Its unit, such as ms
    #[arg(long, value_name = "UNIT", requires = "metric")]
    pub metric_unit: Option<String>,
    /// That figure is a cost, such as a latency
    #[arg(long, requires = "metric")]
    pub lower_is_better: bool,
    /// Timed runs on each allocator [default: as many as fit into --seconds, from 6 to 200]
    #[arg(long, value_name = "N", value_parser = values::at_least::<u32, 2>)]
    pub rounds: Option<u32>,
    /// About how long all timed runs may take [default: 20 for bench, 120 for tune]
    #[arg(long, value_name = "N", conflicts_with = "rounds", value_parser = values::at_least::<u32, 0>)]
    pub seconds: Option<u32>,
    /// Whether a round's runs are all under way at once, and take short turns, which cancels most noise
    #[arg(long, ignore_case = true, value_name = "WHEN", default_value = "auto")]
    pub turns: Turns,
    /// Untimed runs on each allocator
    #[arg(long, value_name = "N", default_value = "1", value_parser = values::at_least::<NonZero<usize>, 1>)]
    pub warmup: NonZero<usize>,
    /// Go on even if the command's exit status is not 0
    #[arg(long)]
    pub allow_failure: bool,
    /// Do not flag an allocator for output that differs
    #[arg(long)]
    pub ignore_output: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, help_heading = None)]
    pub command: Vec<OsString>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Turns {
    /// If a watched run writes no file and uses no socket
    Auto,
    /// Even then; copies of the program must be safe to run at once
    Always,
    /// Each run ends before the next starts
    Never,
}
