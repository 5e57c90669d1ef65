//! Blocks as one self-contained page.

use html_escape::encode_text;

use super::Block;
use crate::format::table::Table;
use crate::format::text::printable;

/// The policy keeps the page offline, and would stop a name that had slipped through as a script.
const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"#;

fn escaped(text: &str) -> String {
    let lines: Vec<String> = text.lines().map(printable).collect();
    encode_text(&lines.join("\n")).into_owned()
}

fn element(tag: &str, text: &str) -> String {
    format!("<{tag}>{}</{tag}>\n", escaped(text))
}

fn table_html(table: &Table) -> String {
    let cell = |tag: &str, column: usize, text: &str| {
        let class = if table.has_numbers(column) { " class=n" } else { "" };
        format!("<{tag}{class}>{}</{tag}>", escaped(text))
    };
    let mut html = String::from("<div class=wide><table>\n<tr>");
    html.extend(table.header.iter().enumerate().map(|(column, text)| cell("th", column, text)));
    for row in &table.rows {
        html += "</tr>\n<tr>";
        html.extend(row.iter().enumerate().map(|(column, it)| cell("td", column, &it.text)));
    }
    html + &format!("</tr>\n</table></div>\n<p class=note>{}</p>\n", escaped(table.note))
}

fn block_html((index, block): (usize, &Block)) -> String {
    match block {
        Block::Heading(text) => format!("<h2 id=s{index}>{}</h2>\n", escaped(text)),
        Block::Subheading(text) => element("h3", text),
        Block::Lead(text) => format!("<p class=lead>{}</p>\n", escaped(text)),
        Block::Text(text) => element("p", text),
        Block::Code(text) => element("pre", text),
        Block::List(items) => {
            format!("<ul>\n{}</ul>\n", items.iter().map(|it| element("li", it)).collect::<String>())
        }
        Block::Table(table) => element("h3", &table.title) + &table_html(table),
        Block::LongTable(table) => {
            format!(
                "<details>\n{}{}</details>\n",
                element("summary", &table.title),
                table_html(table)
            )
        }
        Block::Chart(chart) => {
            format!(
                "<figure>\n<div class=wide>{}</div>\n{}</figure>\n",
                chart.svg,
                element("figcaption", &chart.caption)
            )
        }
    }
}

pub(super) fn page(title: &str, blocks: &[Block]) -> String {
    let links = blocks.iter().enumerate().filter_map(|(index, block)| match block {
        Block::Heading(text) => Some(format!("<a href=#s{index}>{}</a>\n", escaped(text))),
        _ => None,
    });
    format!(
        "{HEAD}{}<style>\n{}</style>\n{}<nav>\n{}</nav>\n{}",
        element("title", title),
        include_str!("page.css"),
        element("h1", title),
        links.collect::<String>(),
        blocks.iter().enumerate().map(block_html).collect::<String>()
    )
}
