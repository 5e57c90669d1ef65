//! `heapsmith check`.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use heapsmith_reports::{staleness_json, staleness_text};
use heapsmith_synth::{Design, Staleness};

use crate::arguments::CheckArguments;
use crate::commands::synth::has_extension;
use crate::output::progress::with_progress;
use crate::output::{print, warn, warnings};
use crate::process::exit::STALE;

pub fn run(arguments: &CheckArguments) -> Result<ExitCode> {
    ensure!(
        !has_extension(&arguments.design, "hst"),
        "{} is a trace; give the design first, and then the traces",
        arguments.design.display()
    );
    let (design, traces) =
        (Design::load(&arguments.design)?, arguments.reading.open_all(&arguments.traces)?);
    let traces = arguments.processes.whole_programs(traces)?;
    let found = with_progress(|progress| {
        Staleness::of(&design, &traces, &|done| progress("searching", done))
    })?;
    let is_stale = found.is_stale(arguments.time_tolerance, arguments.memory_tolerance);
    let design = arguments.design.display();
    if found.foreign_traces > 0 {
        let which = match traces.as_slice() {
            [lead, others @ ..] if others.iter().all(|it| !it.share().leads) => {
                lead.path().display().to_string()
            }
            _ => format!("{} of these traces", found.foreign_traces),
        };
        warn(&format!(
            "{design} was made for another program than that of {which}; \
             if the program has only changed, run `heapsmith synth` on these traces"
        ));
    } else if is_stale {
        warn(&format!("{design} has gone stale; run `heapsmith synth` on these traces"));
    }
    print(&if arguments.json {
        staleness_json(found, is_stale, &warnings())
    } else {
        staleness_text(found)
    })?;
    Ok(ExitCode::from(if is_stale { STALE } else { 0 }))
}
