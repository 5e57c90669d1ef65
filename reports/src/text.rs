//! Reports for the terminal.

use std::fmt::Write;

use heapsmith_sites::Usage;
use heapsmith_synth::{Design, HeapSize};
use heapsmith_trace::Trace;

use crate::Compared;
use crate::comparison_tables::{headline, tables};
use crate::recommendation::recommendation_lines;
use crate::remarks::remarks;
use crate::table::Table;
use crate::units::{bytes, count};
use crate::usage::usage_text;

const LONGEST_COMMAND: usize = 200;

/// Control characters could otherwise drive the reader's terminal.
pub(crate) fn printable(text: &str) -> String {
    text.chars()
        .map(
            |letter| {
                if letter.is_control() {
                    letter.escape_default().to_string()
                } else {
                    letter.into()
                }
            },
        )
        .collect()
}

pub(crate) fn whole_command_line(arguments: &[String]) -> String {
    let arguments: Vec<String> = arguments.iter().map(|argument| printable(argument)).collect();
    shlex::try_join(arguments.iter().map(String::as_str)).expect("NUL is escaped")
}

/// Arguments as a shell would take them, on one line and shortened if long.
pub fn command_line(arguments: &[String]) -> String {
    let line = whole_command_line(arguments);
    match line.char_indices().nth(LONGEST_COMMAND) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}

/// The output of `info`, with the `top` first sites by each measure.
pub fn info_text(trace: &Trace, usage: &Usage, top: usize) -> String {
    trace_text(trace) + &usage_text(trace.summary(), usage, top)
}

/// The totals with which `info` starts.
pub fn trace_text(trace: &Trace) -> String {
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

/// The output of `compare`.
pub fn comparison_text(compared: &[Compared]) -> String {
    let sections = compared.iter().map(|(trace, comparison)| {
        let summary = trace.summary();
        let mut text =
            format!("{}: {}\n", printable(&trace.path().to_string_lossy()), headline(summary));
        text.extend(tables(summary, comparison).iter().map(Table::for_terminal));
        for remark in remarks(summary, comparison) {
            let _ = write!(text, "\n{}\n", printable(&remark));
        }
        for (heading, lines) in recommendation_lines(summary, comparison) {
            let _ = writeln!(text, "\n{heading}");
            text.extend(
                lines.iter().map(|(goal, choice)| format!("  {goal:<18}{}\n", printable(choice))),
            );
        }
        text
    });
    sections.collect::<Vec<_>>().join("\n")
}

/// Only the tables of misses from that output.
pub fn misses_text((trace, comparison): &Compared) -> String {
    let tables = tables(trace.summary(), comparison);
    tables.iter().filter(|table| table.name == "misses").map(Table::for_terminal).collect()
}

/// A design for Linux in a sentence.
pub fn design_text(design: &Design) -> String {
    format!(
        "{}, and from {} each has its own mapping",
        bare_design_text(design),
        bytes(u64::from(design.direct_kib) << 10)
    )
}

/// The same for a target with no mappings.
pub fn bare_design_text(design: &Design) -> String {
    let largest = bytes(design.classes.last().map_or(0, |class| class.bytes.into()));
    format!("{} size classes up to {largest}; other sizes coalesce", design.classes.len())
}

/// The heap to give a freestanding allocator, in two sentences.
pub fn heap_size_text(size: HeapSize, peak_live_bytes: u64) -> String {
    format!(
        "Give it a heap of {} KiB, which includes a margin. Replayed on its code, {} of live objects took {}.",
        size.with_margin_bytes >> 10,
        bytes(peak_live_bytes),
        bytes(size.needed_bytes)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_quoted_and_cannot_drive_the_terminal() {
        assert_eq!(command_line(&["echo".into(), "a b".into()]), "echo 'a b'");
        assert!(!command_line(&["\x1b[2J\n\0".into()]).contains(char::is_control));
    }
}
