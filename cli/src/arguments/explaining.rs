//! Of the commands that say where memory has gone.

use std::path::PathBuf;

use clap::Args;

use super::values::{self, Threshold, WhenOrWorst};
use super::{Reading, Reporting};

#[derive(Args)]
pub struct ExplainArguments {
    #[arg(value_name = "T.hst")]
    pub trace: PathBuf,
    /// A time such as 90s, the number of a call, peak, end, or worst for the worst lasting waste
    #[arg(long, value_name = "WHEN", default_value = "worst", value_parser = values::when_or_worst)]
    pub at: WhenOrWorst,
    /// The one to explain, and others to set beside it [default: the program's own, and the real ones installed]
    #[arg(long, value_name = "A,B,...")]
    pub allocators: Vec<String>,
    /// Do not look for what would help, which is much quicker
    #[arg(long)]
    pub no_remedies: bool,
    /// How many sites to show
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = values::at_least::<usize, 0>)]
    pub top: usize,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub reporting: Reporting,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Args)]
pub struct DiffArguments {
    #[arg(value_name = "A.hst")]
    pub before: PathBuf,
    #[arg(value_name = "B.hst")]
    pub after: PathBuf,
    /// Exit with 3 if live bytes at the peak or at the end grew by more: a size, or a share of A's peak as in 10%
    #[arg(long, value_name = "LIMIT", value_parser = values::threshold)]
    pub threshold: Option<Threshold>,
    /// How many sites to show
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = values::at_least::<usize, 0>)]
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
