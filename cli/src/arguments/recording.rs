//! Of the commands that watch a program or a guest.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, ValueEnum};
use heapsmith_trace::MAX_STACK_DEPTH;

use super::{Target, values};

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
    #[arg(long, value_name = "N", value_parser = values::within::<u16, 0, { MAX_STACK_DEPTH as u64 }>)]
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
    #[arg(long, value_name = "SECONDS", requires = "waits", value_parser = values::seconds)]
    pub patience: Option<u64>,
    /// How records leave a guest [default: port]
    #[arg(long, ignore_case = true, requires = "tracer")]
    pub channel: Option<Channel>,
    /// The program and its arguments
    #[arg(required_unless_present = "pid", trailing_var_arg = true)]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub window: Window,
}

const OF_WHOLE_RUNS: [&str; 7] =
    ["real_usable_size", "tracer", "accesses", "drive", "ready", "patience", "channel"];

#[derive(Args)]
#[command(next_help_heading = "A running service")]
pub struct Window {
    /// Record a window on this process, and leave it running
    #[arg(long, conflicts_with = "command", conflicts_with_all = OF_WHOLE_RUNS, value_parser = values::within::<u32, 1, { i32::MAX as u64 }>)]
    pub pid: Option<u32>,
    /// How long the window stays open, as in 30s [default: until Ctrl-C]
    #[arg(long, value_name = "TIME", conflicts_with = "command", value_parser = values::duration)]
    pub duration: Option<Duration>,
    /// Join a process that has a seccomp filter, which must allow opening, locking, renaming and mapping files
    #[arg(long, conflicts_with = "command")]
    pub trust_seccomp: bool,
    /// Become the program, with an idle recorder in it; `record --pid` then needs no ptrace
    #[arg(long, conflicts_with_all = OF_WHOLE_RUNS, conflicts_with_all = ["pid", "output", "one_trace", "no_stacks", "stack_depth"])]
    pub paused: bool,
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
pub enum Accesses {
    None,
    Sampled,
    All,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Channel {
    /// An I/O port, which needs nothing of the guest's memory
    Port,
    /// A ring in the guest's RAM, for long runs
    Memory,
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
    /// Build the tracers, mimalloc 3 and snmalloc now, and fail if that is not possible
    #[arg(long)]
    pub build: bool,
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
    #[arg(long, value_name = "SECONDS", value_parser = values::seconds)]
    pub patience: Option<u64>,
    /// A size passes only if this many boots in a row do
    #[arg(long, value_name = "N", default_value = "1", value_parser = values::at_least::<NonZero<u32>, 1>)]
    pub boots: NonZero<u32>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// QEMU and its arguments, with an -m that is enough
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}
