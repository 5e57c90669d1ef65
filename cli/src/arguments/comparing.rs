//! Of the commands that replay traces.

use std::num::NonZero;
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::Args;

use super::{Processes, Reading, values};

#[derive(Args)]
pub struct CompareArguments {
    #[arg(value_name = "T.hst", required = true)]
    pub traces: Vec<PathBuf>,
    /// Real ones such as glibc, mimalloc or lib:PATH, and models such as tlsf, tinyalloc:blocks=200000,
    /// tlsf+pools@liblwip, halo or design:PATH; see `heapsmith allocators` [default: all that are installed]
    #[arg(long, value_name = "A,B,...")]
    pub allocators: Vec<String>,
    /// Whose caches and TLBs to simulate: generic, intel, amd, arm, tiered, host or FILE.toml,
    /// each with any of +vm, +huge, +unikraft, +osv, +ukl, +linux-pti [default: host for a cycle estimate, else generic]
    #[arg(long = "machine", value_name = "M,N,...")]
    pub machines: Vec<String>,
    /// Run real allocators under DynamoRIO too, to count the misses that they add themselves
    #[arg(long, conflicts_with = "placement_only")]
    pub trace_allocators: bool,
    /// Timed replays of each real allocator [default: 5]
    #[arg(long, value_name = "N", value_parser = values::at_least::<NonZero<usize>, 1>)]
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
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    pub max_heap: Option<ByteSize>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub reporting: Reporting,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub processes: Processes,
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
    #[arg(long, value_name = "ADDRESS", value_parser = values::address)]
    pub base: Option<u64>,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Args)]
pub struct MachineArguments {
    /// A preset (generic, intel, amd, arm, tiered, host), or a file to check
    #[arg(value_name = "NAME")]
    pub machine: String,
}

#[derive(Args)]
pub struct Reporting {
    /// Also write the results, with charts, as one page
    #[arg(long, value_name = "F.html")]
    pub report: Option<PathBuf>,
    /// Also write each chart as SVG, and each table as CSV and Markdown, into this folder
    #[arg(long, value_name = "DIR")]
    pub export: Option<PathBuf>,
}
