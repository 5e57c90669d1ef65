//! `heapsmith import`.

use anyhow::Result;
use heapsmith_reports::window_remark;
use heapsmith_trace::{ImportOptions, Imported, Trace};

use crate::arguments::ImportArguments;
use crate::output::tell;

pub fn run(arguments: &ImportArguments) -> Result<()> {
    let mut options = ImportOptions::default();
    options.format = arguments.format;
    options.process = arguments.process;
    options.guess = arguments.guess;
    let Imported { format, summary, remarks, .. } =
        heapsmith_trace::import(&arguments.log, &arguments.output, &options)?;
    let (calls, format, output) = (summary.calls(), format.name(), arguments.output.display());
    tell(&format!("imported {calls} calls from the {format} log into {output}"));
    remarks.iter().for_each(|remark| tell(remark));
    window_remark(&Trace::open(&arguments.output)?).iter().for_each(|remark| tell(remark));
    Ok(())
}
