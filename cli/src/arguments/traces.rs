//! Of the commands that convert and read traces.

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use heapsmith_trace::{LogFormat, Trace, When};

use super::values;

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
    #[arg(long, value_name = "PID", value_parser = values::at_least::<u32, 0>)]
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
    /// Where to write it [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Which tool it is for
    #[arg(long, ignore_case = true, default_value = "text")]
    pub format: ExportFormat,
    /// For pprof and folded: a time such as 90s, the number of a call, peak or end [default: peak; for totals, end]
    #[arg(long, value_name = "WHEN")]
    pub at: Option<When>,
    /// For folded: what a stack counts for [default: live-bytes]
    #[arg(long, ignore_case = true)]
    pub weight: Option<Weight>,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ExportFormat {
    /// Every event, for scripts and `import`
    Text,
    /// A heap profile
    Pprof,
    /// A line for each stack, for flame graphs
    Folded,
    /// Live bytes over time, and heap dumps
    Perfetto,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Weight {
    LiveBytes,
    LiveBlocks,
    AllocatedBytes,
    AllocatedBlocks,
}

#[derive(Args)]
pub struct InfoArguments {
    #[arg(value_name = "T.hst")]
    pub trace: PathBuf,
    /// How many sites to show by each measure
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = values::at_least::<usize, 0>)]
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

#[derive(Args, Default)]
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

#[derive(Args, Default)]
pub struct Processes {
    /// Use only the named traces, not those of their workers that lie beside them
    #[arg(long)]
    one_trace: bool,
}

impl Processes {
    pub fn with_workers(&self, trace: Trace) -> Result<Vec<Trace>, heapsmith_trace::Error> {
        if self.one_trace { Ok(vec![trace]) } else { trace.with_workers() }
    }

    pub fn whole_programs(&self, traces: Vec<Trace>) -> Result<Vec<Trace>, heapsmith_trace::Error> {
        if self.one_trace { Ok(traces) } else { Trace::whole_programs(traces) }
    }
}
