//! What a run printed: whether it equals another's, and a figure in it.

use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, BufRead, BufReader, Seek};

use anyhow::{Context, Result, ensure};
use regex::Regex;
use regex_syntax::hir::HirKind;
use serde::Serialize;

const LONGEST_QUOTE: usize = 200;

/// A figure in a run's output, such as requests a second.
#[derive(Clone, Debug)]
pub struct Metric {
    pattern: Regex,
    /// As for a latency.
    pub lower_is_better: bool,
    /// What results call it. At first it is the plain text of the pattern, if that has any.
    pub name: Option<String>,
    /// Such as `ms`.
    pub unit: Option<String>,
}

/// The words that a pattern matches outside its groups, such as "requests per second".
fn words_of(pattern: &str) -> Option<String> {
    let parsed = regex_syntax::parse(pattern).ok()?;
    let HirKind::Concat(pieces) = parsed.kind() else { return None };
    let texts = pieces.iter().filter_map(|piece| match piece.kind() {
        HirKind::Literal(literal) => str::from_utf8(&literal.0).ok(),
        _ => None,
    });
    let words = texts.flat_map(|text| text.split([' ', ':', '=', ',', '\t', '"']));
    let words = Vec::from_iter(words.filter(|word| word.contains(char::is_alphabetic)));
    (!words.is_empty()).then(|| words.join(" "))
}

impl Metric {
    /// The figure is the last match of `pattern`, or that match's first group if it has one.
    pub fn new(pattern: &str, lower_is_better: bool) -> Result<Self> {
        let pattern = regex::RegexBuilder::new(pattern).multi_line(true).crlf(true).build();
        let pattern = pattern.map_err(|error| {
            let cause = error.to_string();
            let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
            anyhow::anyhow!("--metric is not a regular expression: {cause}")
        })?;
        Ok(Self { name: words_of(pattern.as_str()), pattern, lower_is_better, unit: None })
    }

    /// The pattern.
    pub fn as_str(&self) -> &str {
        self.pattern.as_str()
    }

    /// From the first of the streams that has it.
    pub fn find(&self, streams: &[&str]) -> Result<f64> {
        let found = streams.iter().find_map(|text| self.pattern.captures_iter(text).last());
        let found = found.context("--metric matches nothing in the output")?;
        let text = found.get(1).unwrap_or(found.get_match()).as_str().trim();
        let value = number_in(text).with_context(|| {
            format!("--metric matched {text:.LONGEST_QUOTE$?}, which is no number; put the number alone in parentheses")
        })?;
        ensure!(value > 0.0, "--metric found {value}, and ratios need more than 0");
        Ok(value)
    }
}

/// Commas may only set off thousands: `1,5` could be meant as 1.5.
fn number_in(text: &str) -> Option<f64> {
    let whole = text.split('.').next()?;
    let is_grouped = whole.split(',').skip(1).all(|group| group.len() == 3)
        && !text[whole.len()..].contains(',');
    text.replace(',', "").parse().ok().filter(|value: &f64| is_grouped && value.is_finite())
}

/// The end of a message about a failure, from the last line that was printed.
pub(crate) fn last_words(tail: &str) -> String {
    let line = tail.trim_end().lines().next_back();
    line.map(|line| format!(", after printing {:?}", format!("{line:.LONGEST_QUOTE$}")))
        .unwrap_or_default()
}

/// How closely the outputs could be compared. The first allocator's own runs decide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OutputCheck {
    /// Byte for byte.
    Exact,
    /// Its numbers vary from run to run, so only the rest was compared.
    WithoutNumbers,
    /// More than its numbers varies, or the plan says not to.
    NotCompared,
    /// There was none, and only another's printing anything would have shown.
    Empty,
}

#[derive(Clone, Copy)]
pub(crate) struct Digest {
    exact: u64,
    without_numbers: u64,
    is_empty: bool,
    has_progress: bool,
}

impl Digest {
    pub fn of(mut file: &File) -> io::Result<Self> {
        file.rewind()?;
        let (mut exact, mut loose) = (DefaultHasher::new(), DefaultHasher::new());
        let (mut reader, mut at_line_start, mut previous) =
            (BufReader::new(file), loose.clone(), 0);
        let mut has_progress = false;
        while let bytes @ [_, ..] = reader.fill_buf()? {
            exact.write(bytes);
            for &byte in bytes {
                // A progress line is overwritten, as often as time allows.
                if std::mem::replace(&mut previous, byte) == b'\r' && byte != b'\n' {
                    (loose, has_progress) = (at_line_start.clone(), true);
                }
                // The padding in a table changes with its numbers.
                if !matches!(byte, b'0'..=b'9' | b'.' | b',' | b' ' | b'\r') {
                    loose.write_u8(byte);
                }
                if byte == b'\n' {
                    at_line_start = loose.clone();
                }
            }
            let count = bytes.len();
            reader.consume(count);
        }
        let is_empty = file.metadata()?.len() == 0;
        Ok(Self { exact: exact.finish(), without_numbers: loose.finish(), is_empty, has_progress })
    }
}

impl OutputCheck {
    /// The strictest that these all pass. A metric or a progress line may be steady by chance.
    pub(crate) fn passed_by(digests: &[Digest], has_metric: bool) -> Self {
        let strictest = match digests[0] {
            Digest { is_empty: true, .. } => Self::Empty,
            Digest { has_progress: false, .. } if !has_metric => Self::Exact,
            _ => Self::WithoutNumbers,
        };
        let passes = |check: &Self| digests.iter().all(|&other| check.agrees(digests[0], other));
        [strictest, Self::WithoutNumbers].into_iter().find(passes).unwrap_or(Self::NotCompared)
    }

    pub(crate) fn agrees(self, one: Digest, other: Digest) -> bool {
        match self {
            Self::Exact | Self::Empty => one.exact == other.exact,
            Self::WithoutNumbers => one.without_numbers == other.without_numbers,
            Self::NotCompared => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_patterns_words_name_the_metric() {
        let names = [r"([0-9.]+) requests per second", r"^p99:\s+(\d+) ms", r"[0-9]+", r"(\d+),"]
            .map(words_of);
        assert_eq!(names, [Some("requests per second".into()), Some("p99 ms".into()), None, None]);
    }

    #[test]
    fn the_last_match_is_the_figure() {
        let find = |pattern, text| Metric::new(pattern, false).unwrap().find(&["", text]).ok();
        assert_eq!(find(r"(\S+) rps$", "1 rps\r\n12,345.5 rps\r\n"), Some(12345.5));
        assert_eq!(find(r"\d+e\d", "took 2e3"), Some(2000.0));
        for text in ["1,5 rps", "1.234,5 rps", "0 rps", "inf rps", "many rps", "none"] {
            assert_eq!(find(r"(\S+) rps", text), None, "{text}");
        }
    }
}
