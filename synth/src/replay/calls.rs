//! Feeds a trace's calls to a C program that replays them.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::fd::AsRawFd;
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use heapsmith_trace::{Event, Trace};

pub(crate) const CALLS_HEADER: (&str, &str) = ("calls.h", include_str!("../../c/replay/calls.h"));
/// Each takes 16 bytes in the temporary folder.
const MOST_STORED_CALLS: u64 = 32 << 20;
/// A trace does not say when a thread ends, so later ones stand in for these.
const MOST_THREADS: u64 = 64;

pub(crate) struct Calls<'a> {
    pub trace: &'a Trace,
    /// Without it, the trace is decoded again for each replay.
    /// It has no name, so an interrupt leaves nothing behind.
    stored: Option<File>,
    contexts: Option<ContextOf<'a>>,
}

/// Numbers an allocation's context from 1; 0 for none.
pub(crate) type ContextOf<'a> = Arc<dyn Fn(&Event) -> u8 + Send + Sync + 'a>;

/// In the layout of `struct call`.
fn write_calls(trace: &Trace, contexts: Option<&ContextOf>, out: impl Write) -> Result<()> {
    let (mut out, mut events, mut batch) =
        (BufWriter::with_capacity(1 << 16, out), trace.events(), Vec::new());
    let encode = |event: Event| -> Option<[u64; 2]> {
        let (size, object, kind, align_log2, thread) = match event {
            Event::Allocate { object, request, thread, .. } => {
                (request.size, object, 0, request.align_log2, thread)
            }
            Event::Reallocate { object, size, thread, .. } => (size, object, 1, 0, thread),
            Event::Free { object, thread, .. } => (0, object, 2, 0, thread),
            _ => return None,
        };
        let context = contexts.map_or(0, |context_of| context_of(&event));
        let thread = (u64::from(thread.0) % MOST_THREADS) as u8;
        let details = u64::from(u32::from_le_bytes([kind, align_log2, thread, context]));
        Some([size.max(1), u64::from(object.0) | details << 32])
    };
    while events.read(4096, |event| batch.extend(encode(event)))? > 0 {
        batch.drain(..).flatten().try_for_each(|word: u64| out.write_all(&word.to_le_bytes()))?;
    }
    Ok(out.flush()?)
}

impl<'a> Calls<'a> {
    pub fn of(trace: &'a Trace) -> Result<Self> {
        Self::in_contexts(trace, None)
    }

    pub fn in_contexts(trace: &'a Trace, contexts: Option<ContextOf<'a>>) -> Result<Self> {
        let store = || -> Result<File> {
            let file = tempfile::tempfile()?;
            write_calls(trace, contexts.as_ref(), &file).map(|()| file)
        };
        let stored = (trace.summary().calls() <= MOST_STORED_CALLS).then(store).transpose();
        let context = || {
            format!(
                "cannot unpack {} into the temporary folder (see TMPDIR)",
                trace.path().display()
            )
        };
        Ok(Self { trace, stored: stored.with_context(context)?, contexts })
    }

    /// More than the highest number that an object has.
    pub fn objects(&self) -> String {
        self.trace.summary().allocations.clamp(1, 1 << 28).to_string()
    }

    /// Returns what the program printed.
    pub fn feed(&self, program: &mut Command) -> Result<String> {
        self.feed_with_output(program.stdout(Stdio::piped()))
    }

    /// The same for a program whose output has been redirected.
    pub fn feed_with_output(&self, program: &mut Command) -> Result<String> {
        let reopen = |file: &File| File::open(format!("/proc/self/fd/{}", file.as_raw_fd()));
        let input = self.stored.as_ref().map(reopen).transpose()?;
        let mut child = (program.stdin(input.map_or_else(Stdio::piped, Stdio::from)))
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot run the allocator here; HOSTCC must build for this machine")?;
        let written =
            child.stdin.take().map(|pipe| write_calls(self.trace, self.contexts.as_ref(), pipe));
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
