//! Of the commands that follow the papers.

use std::path::PathBuf;
use std::str::FromStr;

use bytesize::ByteSize;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use heapsmith_papers::{Experiment, Pattern};
use strum::VariantNames;

use super::values;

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
    #[arg(long, value_name = "N", value_parser = values::at_least::<u32, 0>)]
    pub threads: Option<u32>,
    /// Objects for each thread, in each round
    #[arg(long, value_name = "N", value_parser = values::at_least::<u64, 0>)]
    pub count: Option<u64>,
    /// Of each object, as in 1300 or 4KiB
    #[arg(long, value_parser = values::size)]
    pub size: Option<ByteSize>,
    /// Ask for this alignment
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    pub align: Option<ByteSize>,
    /// How often the pattern repeats
    #[arg(long, value_name = "N", value_parser = values::at_least::<u64, 0>)]
    pub rounds: Option<u64>,
    /// For the random choices
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = values::at_least::<u64, 0>)]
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
