//! `heapsmith check`.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use heapsmith_reports::staleness_text;
use heapsmith_synth::{Design, Staleness};
use serde_json::json;

use crate::arguments::CheckArguments;
use crate::exit::STALE;
use crate::progress::with_progress;
use crate::synth::{has_extension, require_heaps};
use crate::{print, tell};

pub fn run(arguments: &CheckArguments) -> Result<ExitCode> {
    ensure!(
        !has_extension(&arguments.design, "hst"),
        "{} is a trace; give the design first, and then the traces",
        arguments.design.display()
    );
    let (design, traces) =
        (Design::load(&arguments.design)?, arguments.reading.open_all(&arguments.traces)?);
    require_heaps(&traces)?;
    let found = with_progress(|progress| {
        Staleness::of(&design, &traces, &|done| progress("searching", done))
    })?;
    let exceeds = |ratio: f64, percent: u32| ratio > 1.0 + f64::from(percent) / 100.0;
    let is_stale = found.is_over_limit
        || found.foreign_traces > 0
        || found.idle_groups > 0
        || exceeds(found.time_ratio, arguments.time_tolerance)
        || exceeds(found.memory_ratio, arguments.memory_tolerance);
    print(&if arguments.json {
        let fields = json!({
            "stale": is_stale,
            "over_limit": found.is_over_limit,
            "idle_groups": found.idle_groups,
            "foreign_traces": found.foreign_traces,
            "time_ratio": found.time_ratio,
            "memory_ratio": found.memory_ratio,
            "estimated_ns_per_call": found.estimate.ns_per_call,
            "estimated_peak_bytes": found.estimate.peak_bytes,
        });
        format!("{fields:#}\n")
    } else {
        staleness_text(found)
    })?;
    let design = arguments.design.display();
    if found.foreign_traces > 0 {
        let which = match traces.as_slice() {
            [only] => only.path().display().to_string(),
            _ => format!("{} of these traces", found.foreign_traces),
        };
        tell(&format!(
            "{design} was made for another program than that of {which}; \
             if the program has only changed, run `heapsmith synth` on these traces"
        ));
    } else if is_stale {
        tell(&format!("{design} has gone stale; run `heapsmith synth` on these traces"));
    }
    Ok(ExitCode::from(if is_stale { STALE } else { 0 }))
}
