//! What `info` shows of a trace.

pub(crate) mod usage;

use heapsmith_sites::Usage;
use heapsmith_trace::Trace;

use self::usage::usage_text;
use crate::format::text::{command_line, printable};
use crate::format::units::{bytes, count};

/// The output of `info`, with the `top` first sites by each measure.
pub fn info_text(trace: &Trace, usage: &Usage, top: usize) -> String {
    trace_text(trace) + &usage_text(trace.summary(), usage, top)
}

/// The totals with which `info` starts.
fn trace_text(trace: &Trace) -> String {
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
        ("process", process.unwrap_or_default()),
        ("allocations", count(summary.allocations)),
        ("reallocations", count(summary.reallocations)),
        ("frees", count(summary.frees)),
        ("never freed", count(summary.allocations.saturating_sub(summary.frees))),
        ("unknown blocks", count(summary.unknown_blocks)),
        ("peak live bytes", exactly(summary.peak_live_bytes)),
        ("peak own mmap", mapped.unwrap_or_default()),
        ("threads", count(summary.threads.into())),
        ("accesses", accesses),
        ("truncated", if summary.truncated { "yes" } else { "no" }.into()),
        ("missed", summary.missed.map(|miss| miss.to_string()).unwrap_or_default()),
    ];
    let known = facts.iter().filter(|(_, value)| !value.is_empty());
    known.map(|(name, value)| format!("{name:<17}{value}\n")).collect()
}
