//! What `info` shows of a trace.

pub(crate) mod usage;

use heapsmith_sites::Usage;
use heapsmith_trace::{Relative, Trace, recording_microseconds};

use self::usage::usage_text;
use crate::format::table::{Cell, Table};
use crate::format::text::{command_line, printable};
use crate::format::units::{bytes, count, duration};

/// The output of `info`, with the `top` first sites by each measure.
pub fn info_text(trace: &Trace, usage: &Usage, processes: &[Relative], top: usize) -> String {
    trace_text(trace, usage)
        + &processes_text(processes, top)
        + &window_remark(trace).map(|remark| format!("\n{remark}\n")).unwrap_or_default()
        + &usage_text(trace.summary(), usage, top)
}

/// What the trace hides, if it is a window.
pub fn window_remark(trace: &Trace) -> Option<String> {
    let (name, window) = (printable(&trace.path().to_string_lossy()), trace.origin().window?);
    Some(format!(
        "{name}: {window}. Its figures are of the blocks that were made in it. \
         Frees of older ones are not subtracted, so blocks that only replace those look like growth."
    ))
}

pub(crate) fn time_text(microseconds: u64) -> String {
    duration(microseconds as f64 * 1000.0)
}

/// The first of a recording's processes, and the `top` busiest others. Empty if it has just one.
fn processes_text(processes: &[Relative], top: usize) -> String {
    if processes.len() < 2 {
        return String::new();
    }
    let calls = processes.iter().fold(0, |sum: u64, it| sum.saturating_add(it.summary.calls()));
    let row = |Relative { path, origin, summary, .. }: &Relative| {
        let parent = origin
            .parent_id
            .map(|id| format!("{} {id}", if origin.forked { "forked by" } else { "run by" }));
        vec![
            path.file_name().unwrap_or_default().to_string_lossy().into_owned().into(),
            Cell::or_absent(origin.process_id.map(|id| id.to_string().into())),
            Cell::or_absent(parent.map(Cell::from)),
            Cell::count(summary.calls()),
            Cell::percent(summary.calls() as f64 / calls.max(1) as f64),
            Cell::bytes(summary.peak_live_bytes),
            Cell::or_absent(origin.start_microseconds.map(|it| time_text(it).into())),
            Cell::or_absent(summary.duration_microseconds.map(|it| time_text(it).into())),
        ]
    };
    let table = Table {
        name: "processes",
        title: format!(
            "The recording: {} processes, {} calls, {}",
            count(processes.len() as u64),
            count(calls),
            time_text(recording_microseconds(processes))
        ),
        header: ["trace", "process", "parent", "calls", "share", "peak live", "start", "duration"]
            .map(String::from)
            .into(),
        rows: processes.iter().take(top.saturating_add(1)).map(row).collect(),
        note: "The totals above and the sites below are of the first alone.",
    };
    table.for_terminal()
}

/// The totals with which `info` starts.
fn trace_text(trace: &Trace, usage: &Usage) -> String {
    let (summary, origin) = (trace.summary(), trace.origin());
    let exactly = |amount: u64| format!("{} ({})", count(amount), bytes(amount));
    let process = origin.process_id.map(|id| {
        format!(
            "{id}{}",
            if origin.forked { ", forked: the blocks that it inherited are unknown" } else { "" }
        )
    });
    let mapped = (summary.mappings > 0).then(|| exactly(summary.peak_mapped_bytes));
    let accesses = match (summary.accesses, summary.skipped_accesses) {
        (0, _) => "not recorded".into(),
        (recorded, 0) => count(recorded),
        (recorded, skipped) => format!(
            "{}, sampled from about {}",
            count(recorded),
            count(recorded.saturating_add(skipped))
        ),
    };
    let facts = [
        ("command", command_line(&trace.origin().command)),
        ("tracer", printable(&trace.origin().tracer)),
        ("allocator", summary.allocator.as_deref().map(printable).unwrap_or_default()),
        ("process", process.unwrap_or_default()),
        ("duration", summary.duration_microseconds.map(time_text).unwrap_or_default()),
        ("allocations", count(summary.allocations)),
        ("reallocations", count(summary.reallocations)),
        ("frees", count(summary.frees)),
        ("never freed", count(summary.allocations.saturating_sub(summary.frees))),
        ("unknown blocks", count(summary.unknown_blocks)),
        ("peak live bytes", exactly(summary.peak_live_bytes)),
        ("final live bytes", exactly(usage.final_live_bytes)),
        ("peak own mmap", mapped.unwrap_or_default()),
        ("threads", count(summary.threads.into())),
        ("accesses", accesses),
        ("truncated", if summary.truncated { "yes" } else { "no" }.into()),
        ("missed", summary.missed.map(|miss| miss.to_string()).unwrap_or_default()),
    ];
    let known = facts.iter().filter(|(_, value)| !value.is_empty());
    known.map(|(name, value)| format!("{name:<17}{value}\n")).collect()
}
