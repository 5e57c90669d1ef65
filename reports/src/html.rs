//! A comparison as one self-contained page.

use std::fmt::Write;

use anyhow::Result;
use html_escape::encode_text;

use crate::charts::{footprint_over_time, split_by_fit};
use crate::recommendation::recommendation_lines;
use crate::remarks::remarks;
use crate::table::{Table, headline, tables};
use crate::{Compared, command_line};

const HEAD: &str = "<!doctype html>
<html lang=\"en\">
<meta charset=\"utf-8\">
<title>heapsmith comparison</title>
<style>
body { font: 15px/1.4 sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #ddd }
th:first-child, td:first-child { text-align: left }
svg { max-width: 100% }
</style>
";

/// The file that `compare --report` writes.
pub fn comparison_page(compared: &[Compared]) -> Result<String> {
    let mut page = HEAD.to_owned();
    for (trace, comparison) in compared {
        let summary = trace.summary();
        writeln!(page, "<h1>{}</h1>", encode_text(&trace.path().to_string_lossy()))?;
        writeln!(
            page,
            "<p><code>{}</code>: {}</p>",
            encode_text(&command_line(&trace.origin().command)),
            headline(summary)
        )?;
        for remark in remarks(summary, comparison) {
            writeln!(page, "<p>{}</p>", encode_text(&remark))?;
        }
        page.extend(tables(summary, comparison).iter().map(table_html));
        let (shown, left_out) = split_by_fit(comparison);
        writeln!(
            page,
            "<h2>Footprint over time</h2>\n{}",
            footprint_over_time(&shown, &comparison.live_bytes)?
        )?;
        if !left_out.is_empty() {
            let names: Vec<&str> =
                left_out.iter().map(|result| result.allocator.as_str()).collect();
            writeln!(
                page,
                "<p>Gave up, or off this scale: {}.</p>",
                encode_text(&names.join(", "))
            )?;
        }
        for (heading, lines) in recommendation_lines(summary, comparison) {
            let items = lines.iter().map(|(goal, choice)| {
                format!("<li><strong>{goal}</strong>: {}</li>\n", encode_text(choice))
            });
            writeln!(page, "<h2>{heading}</h2>\n<ul>\n{}</ul>", items.collect::<String>())?;
        }
    }
    Ok(page)
}

fn table_html(table: &Table) -> String {
    let header: String =
        table.header.iter().map(|cell| format!("<th>{}</th>", encode_text(cell))).collect();
    let cells = |row: &[String]| {
        row.iter().map(|cell| format!("<td>{}</td>", encode_text(cell))).collect::<String>()
    };
    let rows: String = table.rows.iter().map(|row| format!("<tr>{}</tr>\n", cells(row))).collect();
    format!(
        "<h2>{}</h2>\n<table>\n<tr>{header}</tr>\n{rows}</table>\n<p>{}</p>\n",
        encode_text(&table.title),
        table.note
    )
}
