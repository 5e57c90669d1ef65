//! A table, and its forms for the terminal, Markdown and CSV.

use anyhow::Result;
use comfy_table::{CellAlignment, presets};

use crate::format::text::printable;
use crate::format::units::{bytes, count, percent};

pub(crate) const ABSENT: &str = "-";

#[derive(Clone)]
pub(crate) struct Table {
    /// For its files.
    pub name: &'static str,
    pub title: String,
    pub header: Vec<String>,
    /// The first cell of each is its name.
    pub rows: Vec<Vec<Cell>>,
    pub note: &'static str,
}

/// Text for people, and the numbers behind it for spreadsheets.
#[derive(Clone)]
pub(crate) struct Cell {
    pub text: String,
    /// Each with what to add to its column's heading.
    values: Vec<(&'static str, f64)>,
}

impl<Text: Into<String>> From<Text> for Cell {
    fn from(text: Text) -> Self {
        Self { text: text.into(), values: Vec::new() }
    }
}

impl Cell {
    pub fn with(mut self, heading: &'static str, value: f64) -> Self {
        self.values.push((heading, value));
        self
    }

    pub fn number(value: f64, digits: usize) -> Self {
        Self::from(format!("{value:.digits$}")).with("", value)
    }

    pub fn count(value: u64) -> Self {
        Self::from(count(value)).with("", value as f64)
    }

    pub fn bytes(value: u64) -> Self {
        Self::from(bytes(value)).with(" (bytes)", value as f64)
    }

    pub fn percent(share: f64) -> Self {
        Self::from(percent(share)).with(" (%)", 100.0 * share)
    }

    pub fn or_absent(cell: Option<Self>) -> Self {
        cell.unwrap_or(ABSENT.into())
    }

    pub fn is_number(&self) -> bool {
        !self.values.is_empty()
    }
}

/// Figures are aligned right, and the `text_column` left.
pub(crate) fn aligned(
    header: &[impl AsRef<str>],
    rows: &[Vec<Cell>],
    text_column: usize,
) -> String {
    let mut table = comfy_table::Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(header.iter().map(|cell| printable(cell.as_ref())));
    table.add_rows(rows.iter().map(|row| row.iter().map(|cell| printable(&cell.text))));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((2, 0)).set_cell_alignment(if index == text_column {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    table.trim_fmt()
}

fn markdown_text(text: &str) -> String {
    let escaped = |letter: char| {
        r"\`*_[]<>|&~$!#".contains(letter).then_some('\\').into_iter().chain([letter])
    };
    printable(text).chars().flat_map(escaped).collect()
}

/// A spreadsheet runs a cell that starts with one of these, even if it is quoted.
fn spreadsheet_text(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{}", if is_formula { "'" } else { "" }, printable(text))
}

impl Table {
    pub fn for_terminal(&self) -> String {
        let (title, body) = (printable(&self.title), aligned(&self.header, &self.rows, 0));
        format!("\n{title}\n{body}\n  {}\n", self.note)
    }

    /// Whether the column has any number.
    pub fn has_numbers(&self, column: usize) -> bool {
        self.rows.iter().any(|row| row[column].is_number())
    }

    pub fn markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let header = line(self.header.iter().map(|cell| markdown_text(cell)).collect());
        let alignment = |column| if self.has_numbers(column) { "--:" } else { "---" }.to_owned();
        let rule = line((0..self.header.len()).map(alignment).collect());
        let row =
            |row: &Vec<Cell>| line(row.iter().map(|cell| markdown_text(&cell.text)).collect());
        let rows: String = self.rows.iter().map(row).collect();
        format!("## {}\n\n{header}{rule}{rows}\n{}\n", markdown_text(&self.title), self.note)
    }

    /// Numbers are whole and unrounded, each in a column of its own.
    pub fn csv(&self) -> Result<String> {
        let mut lines = vec![Vec::new(); 1 + self.rows.len()];
        for (column, heading) in self.header.iter().enumerate() {
            let cells = || self.rows.iter().map(|row| &row[column]);
            let fullest = cells().map(|cell| &cell.values[..]).max_by_key(|values| values.len());
            let parts = fullest.unwrap_or_default();
            for part in 0..parts.len().max(1) {
                let suffix = parts.get(part).map_or("", |(suffix, _)| suffix);
                lines[0].push(spreadsheet_text(&format!("{heading}{suffix}")));
                for (line, cell) in lines[1..].iter_mut().zip(cells()) {
                    line.push(match cell.values.get(part) {
                        Some((_, value)) => value.to_string(),
                        None if parts.is_empty() && cell.text != ABSENT => {
                            spreadsheet_text(&cell.text)
                        }
                        None => String::new(),
                    });
                }
            }
        }
        let mut writer = csv::Writer::from_writer(Vec::new());
        lines.iter().try_for_each(|line| writer.write_record(line))?;
        Ok(String::from_utf8(writer.into_inner()?)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text_and_numbers_stay_whole() {
        let table = Table {
            name: "",
            title: "<b>".into(),
            header: vec!["name".into(), "@peak".into()],
            rows: vec![
                vec!["=cmd|\"x\",\n".into(), Cell::bytes(1_234_567).with(" low", 0.5)],
                vec!["[a](b)".into(), ABSENT.into()],
            ],
            note: "",
        };
        let csv = "name,'@peak (bytes),'@peak low\n\"'=cmd|\"\"x\"\",\\n\",1234567,0.5\n[a](b),,\n";
        assert_eq!(table.csv().unwrap(), csv);
        for part in [r"## \<b\>", r#"| =cmd\|"x",\\n | 1.18 MiB |"#, r"| \[a\](b) | - |"] {
            assert!(table.markdown().contains(part), "{}", table.markdown());
        }
    }
}
