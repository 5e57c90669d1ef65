//! Feeds a trace's calls to a C program that replays them.

use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use heapsmith_trace::{Event, Trace};
use tempfile::NamedTempFile;

pub(crate) const CALLS_HEADER: (&str, &str) = ("calls.h", include_str!("../c/calls.h"));
/// Each takes 16 bytes in the temporary folder.
const MOST_STORED_CALLS: u64 = 32 << 20;

pub(crate) struct Calls<'a> {
    pub trace: &'a Trace,
    /// Without it, the trace is decoded again for each replay.
    stored: Option<NamedTempFile>,
}

/// In the layout of `struct call`.
fn write_calls(trace: &Trace, out: impl Write) -> Result<()> {
    let (mut out, mut events, mut batch) =
        (BufWriter::with_capacity(1 << 16, out), trace.events(), Vec::new());
    let encode = |event: Event| -> Option<[u64; 2]> {
        let (size, object, kind, align_log2) = match event {
            Event::Allocate { object, request, .. } => {
                (request.size, object, 0, request.align_log2)
            }
            Event::Reallocate { object, size, .. } => (size, object, 1, 0),
            Event::Free { object, .. } => (0, object, 2, 0),
            _ => return None,
        };
        Some([size.max(1), u64::from(object.0) | kind << 32 | u64::from(align_log2) << 48])
    };
    while events.read(4096, |event| batch.extend(encode(event)))? > 0 {
        batch.drain(..).flatten().try_for_each(|word: u64| out.write_all(&word.to_le_bytes()))?;
    }
    Ok(out.flush()?)
}

impl<'a> Calls<'a> {
    pub fn of(trace: &'a Trace) -> Result<Self> {
        let store = || -> Result<NamedTempFile> {
            let file = NamedTempFile::with_prefix("heapsmith-")?;
            write_calls(trace, file.as_file()).map(|()| file)
        };
        let stored = (trace.summary().calls() <= MOST_STORED_CALLS).then(store).transpose();
        let context = || {
            format!(
                "cannot unpack {} into the temporary folder (see TMPDIR)",
                trace.path().display()
            )
        };
        Ok(Self { trace, stored: stored.with_context(context)? })
    }

    /// More than the highest number that an object has.
    pub fn objects(&self) -> String {
        self.trace.summary().allocations.clamp(1, 1 << 28).to_string()
    }

    /// Returns what the program printed.
    pub fn feed(&self, program: &mut Command) -> Result<String> {
        let input = self.stored.as_ref().map(NamedTempFile::reopen).transpose()?;
        let mut child = (program.stdin(input.map_or_else(Stdio::piped, Stdio::from)))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot run the allocator here; HOSTCC must build for this machine")?;
        let written = child.stdin.take().map(|pipe| write_calls(self.trace, pipe));
        let output = child.wait_with_output()?;
        ensure!(
            output.status.success(),
            "the replay of {} failed ({}) {}",
            self.trace.path().display(),
            output.status,
            String::from_utf8_lossy(&output.stderr).trim_end()
        );
        written.transpose()?;
        Ok(String::from_utf8(output.stdout)?)
    }
}
