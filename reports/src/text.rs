//! Reports for the terminal.

use std::fmt::Write;

use comfy_table::{CellAlignment, presets};
use heapsmith_synth::Design;
use heapsmith_trace::Trace;

use crate::Compared;
use crate::table::{Table, headline, remarks, tables};
use crate::units::{bytes, count};

const LONGEST_COMMAND: usize = 200;

/// Control characters could otherwise drive the reader's terminal.
fn printable(text: &str) -> String {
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

/// Arguments as a shell would take them, on one line and shortened if long.
pub fn command_line(arguments: &[String]) -> String {
    let arguments: Vec<String> = arguments.iter().map(|argument| printable(argument)).collect();
    let line = shlex::try_join(arguments.iter().map(String::as_str)).expect("NUL is escaped");
    match line.char_indices().nth(LONGEST_COMMAND) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}

/// The output of `info`.
pub fn trace_text(trace: &Trace) -> String {
    let summary = trace.summary();
    let facts = [
        ("command", command_line(&trace.origin().command)),
        ("tracer", printable(&trace.origin().tracer)),
        ("allocations", count(summary.allocations)),
        ("reallocations", count(summary.reallocations)),
        ("frees", count(summary.frees)),
        ("never freed", count(summary.allocations.saturating_sub(summary.frees))),
        ("unknown blocks", count(summary.unknown_blocks)),
        (
            "peak live bytes",
            format!("{} ({})", count(summary.peak_live_bytes), bytes(summary.peak_live_bytes)),
        ),
        ("threads", count(summary.threads.into())),
        ("accesses", "not recorded".into()),
        ("truncated", if summary.truncated { "yes" } else { "no" }.into()),
    ];
    facts.map(|(name, value)| format!("{name:<17}{value}\n")).concat()
}

/// The output of `compare`.
pub fn comparison_text(compared: &[Compared]) -> String {
    let sections = compared.iter().map(|(trace, comparison)| {
        let summary = trace.summary();
        let mut text =
            format!("{}: {}\n", printable(&trace.path().to_string_lossy()), headline(summary));
        for table in tables(summary, comparison) {
            let _ = write!(text, "\n{}\n{}\n  {}\n", table.title, columns(&table), table.note);
        }
        for remark in remarks(summary, comparison) {
            let _ = write!(text, "\n{}\n", printable(&remark));
        }
        text
    });
    sections.collect::<Vec<_>>().join("\n")
}

fn columns(table: &Table) -> String {
    let mut layout = comfy_table::Table::new();
    layout.load_style(presets::NOTHING).set_header(table.header);
    layout.add_rows(table.rows.iter().map(|row| row.iter().map(|cell| printable(cell))));
    for (index, column) in layout.column_iter_mut().enumerate() {
        column.set_padding((2, 0)).set_cell_alignment(if index == 0 {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    layout.trim_fmt()
}

/// A design in a sentence.
pub fn design_text(design: &Design) -> String {
    format!(
        "{} size classes up to {}; other sizes coalesce, and from {} each has its own mapping",
        design.classes.len(),
        bytes(design.classes.last().map_or(0, |class| class.bytes.into())),
        bytes(u64::from(design.direct_kib) << 10)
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
