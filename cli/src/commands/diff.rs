//! `heapsmith diff`.

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use heapsmith_reports::{Diff, diff_json, diff_text};
use heapsmith_sites::{Changes, Usage};

use crate::arguments::DiffArguments;
use crate::arguments::values::Threshold;
use crate::output::print;
use crate::process::exit::STALE;

pub fn run(arguments: &DiffArguments) -> Result<ExitCode> {
    let DiffArguments { before, after, reading, wrappers, .. } = arguments;
    let (before, after) = (reading.open(before)?, reading.open(after)?);
    if before.origin().window.is_some() != after.origin().window.is_some() {
        [&before, &after]
            .into_iter()
            .try_for_each(|it| it.require_whole("a comparison with a whole run"))?;
    }
    // A job whose recording has failed must not pass.
    ensure!(
        arguments.threshold.is_none()
            || after.summary().calls() > 0
            || before.summary().calls() == 0,
        "{} has no allocations, so it cannot be held to a threshold",
        after.path().display()
    );
    let changes = Changes::between(&Usage::of(&before, wrappers)?, &Usage::of(&after, wrappers)?);
    let threshold_bytes = arguments.threshold.map(|threshold| match threshold {
        Threshold::Bytes(bytes) => bytes,
        Threshold::Percent(percent) => {
            (before.summary().peak_live_bytes as f64 * percent / 100.0) as u64
        }
    });
    let diff =
        Diff { traces: [&before, &after], changes: &changes, threshold_bytes, top: arguments.top };
    if let Some(reason) = diff.unequal_windows().filter(|_| threshold_bytes.is_some()) {
        bail!("--threshold needs windows of one length. {reason}");
    }
    print(&if arguments.json { diff_json(&diff) } else { diff_text(&diff) })?;
    Ok(ExitCode::from(if diff.fails() { STALE } else { 0 }))
}
