//! What a guest or its client prints.

use std::fs::File;
use std::io::Read;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

/// A command's output, as far as it has been read.
pub(crate) struct Console {
    log: NamedTempFile,
    file: File,
    expected: String,
    has_answered: bool,
    /// Enough of its end to find the text in, and to show a last line.
    tail: Vec<u8>,
}

impl Console {
    /// An empty text counts as shown at the first look.
    pub fn expecting(text: &str) -> Result<Self> {
        let log = NamedTempFile::with_prefix("heapsmith-")
            .context("cannot make a temporary file (see TMPDIR)")?;
        let (file, expected) = (log.reopen()?, text.to_owned());
        Ok(Self { file, log, expected, has_answered: false, tail: Vec::new() })
    }

    pub fn afresh(&self) -> Result<Self> {
        Self::expecting(&self.expected)
    }

    pub fn catch<'a>(&self, command: &'a mut Command) -> Result<&'a mut Command> {
        let log = || self.log.as_file().try_clone();
        Ok(command.stdin(Stdio::null()).stdout(log()?).stderr(log()?))
    }

    /// Returns whether anything has been added.
    pub fn look(&mut self) -> Result<bool> {
        self.tail.drain(..self.tail.len().saturating_sub(self.expected.len().max(1024)));
        let added = self.file.read_to_end(&mut self.tail)?;
        self.has_answered |= memchr::memmem::find(&self.tail, self.expected.as_bytes()).is_some();
        Ok(added > 0)
    }

    /// Whether a look has found the text.
    pub fn has_answered(&self) -> bool {
        self.has_answered
    }

    pub fn end(&self) -> Result<String> {
        Ok(heapsmith_runner::tail(&self.log.reopen()?)?)
    }

    /// The last whole line, and whatever was cut short after it.
    pub fn last_words(&self, whose: &str) -> String {
        let text = String::from_utf8_lossy(&self.tail);
        let (whole, unfinished) = text.rsplit_once('\n').unwrap_or(("", &text));
        let line = whole.lines().map(str::trim).rfind(|line| !line.is_empty()).unwrap_or_default();
        match format!("{line}\n{unfinished}").trim() {
            "" => String::new(),
            words => format!("; {whose} last line was {words:?}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_was_cut_short_comes_with_the_one_before() {
        let last_words = |text: &str| {
            Console { tail: text.into(), ..Console::expecting("").unwrap() }.last_words("its")
        };
        assert_eq!(last_words("up\r\nfull\r\n\r\n1:M"), r#"; its last line was "full\n1:M""#);
        assert_eq!(last_words("up\nfull\n\n"), r#"; its last line was "full""#);
        assert_eq!(last_words("login: "), r#"; its last line was "login:""#);
        assert_eq!(last_words("\r\n"), "");
    }
}
