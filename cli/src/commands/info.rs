//! `heapsmith info`.

use anyhow::Result;
use heapsmith_reports::{info_json, info_text};
use heapsmith_sites::Usage;

use crate::arguments::InfoArguments;
use crate::output::print;

pub fn run(arguments: &InfoArguments) -> Result<()> {
    let trace = arguments.reading.open(&arguments.trace)?;
    if trace.summary().accesses > 0 {
        trace.verify()?;
    }
    let usage = Usage::of(&trace, &arguments.wrappers)?;
    let report = if arguments.json { info_json } else { info_text };
    print(&report(&trace, &usage, &trace.relatives()?, arguments.top))
}
