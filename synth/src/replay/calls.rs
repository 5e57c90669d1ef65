//! Feeds a trace's calls to a C program that replays them, and reads its totals.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use heapsmith_models::{Call, CallKind};
use heapsmith_simulator::{EncodedCall, Instant, Lanes, Moment, Timeline};
use heapsmith_trace::{Event, Trace};

use crate::emit::compiler::Built;

/// What a backend builds on.
pub(crate) const INPUT_AND_OUTPUT: [&str; 3] = [
    EncodedCall::DECLARATION,
    include_str!("../../c/replay/input.h"),
    include_str!("../../c/replay/output.h"),
];
/// What follows a backend.
pub(crate) const MAIN: &str = include_str!("../../c/replay/main.c");

/// Each takes 16 bytes in the temporary folder.
const MOST_STORED_CALLS: u64 = 32 << 20;

pub(crate) struct Calls<'a> {
    pub trace: &'a Trace,
    /// Without it, the trace is decoded again for each replay.
    /// It has no name, so an interrupt leaves nothing behind.
    stored: Option<File>,
    contexts: Option<ContextOf<'a>>,
    /// Where the replay ends, if before the trace does.
    until: Option<Instant>,
}

/// Numbers an allocation's context from 1; 0 for none.
pub(crate) type ContextOf<'a> = Arc<dyn Fn(&Event) -> u8 + Send + Sync + 'a>;

/// What a replay counted, by name.
pub(crate) type Totals = HashMap<String, u64>;

pub(crate) fn parse_totals(text: &str) -> Result<Totals> {
    let parse = |line: &str| {
        line.split_once(' ').and_then(|(name, count)| Some((name.to_owned(), count.parse().ok()?)))
    };
    text.lines().map(parse).collect::<Option<_>>().context("the replay's output makes no sense")
}

/// The argument that gives a replay some numbers under a name.
pub(crate) fn setting(name: &str, numbers: impl IntoIterator<Item = impl Display>) -> String {
    let numbers: Vec<String> = numbers.into_iter().map(|number| number.to_string()).collect();
    format!("{name}={}", numbers.join(" "))
}

fn write_calls(
    trace: &Trace,
    contexts: Option<&ContextOf>,
    until: Option<Instant>,
    mut out: impl Write,
) -> Result<()> {
    let (mut lanes, mut calls) = (Lanes::new(trace.summary()), 0);
    let (last_call, last_ns) = until.map_or((u64::MAX, u64::MAX), |it| (it.calls, it.nanoseconds));
    let mut encode = |moment: Moment| -> Option<EncodedCall> {
        let event = match moment {
            Moment::Time(nanoseconds) => {
                return (nanoseconds <= last_ns).then(|| EncodedCall::time(nanoseconds));
            }
            Moment::Event(event) => event,
        };
        let (call, thread) = match event {
            Event::Allocate { object, request, thread, .. } => {
                let call = Call::new(CallKind::Malloc, object.0, request.size);
                (call.aligned(request.align_log2), thread)
            }
            Event::Reallocate { object, size, thread, .. } => {
                (Call::new(CallKind::Realloc, object.0, size), thread)
            }
            Event::Free { object, thread, .. } => (Call::new(CallKind::Free, object.0, 0), thread),
            Event::ThreadEnd { thread, .. } if calls <= last_call => return lanes.end(thread.0),
            _ => return None,
        };
        calls += 1;
        if calls > last_call {
            return None;
        }
        let context = contexts.map_or(0, |context_of| context_of(&event));
        Some(lanes.encode(&call.made_by(thread.0, 0)).in_context(context))
    };
    let (mut events, mut batch) = (Timeline::new(trace.events(), trace.summary()), Vec::new());
    while events.read(4096, |moment| batch.extend(encode(moment)))? > 0 {
        out.write_all(bytemuck::cast_slice(&batch))?;
        batch.clear();
    }
    Ok(())
}

impl<'a> Calls<'a> {
    pub fn of(trace: &'a Trace) -> Result<Self> {
        Self::in_contexts(trace, None)
    }

    pub fn in_contexts(trace: &'a Trace, contexts: Option<ContextOf<'a>>) -> Result<Self> {
        let store = || -> Result<File> {
            let file = tempfile::tempfile()?;
            write_calls(trace, contexts.as_ref(), None, &file).map(|()| file)
        };
        let stored = (trace.summary().calls() <= MOST_STORED_CALLS).then(store).transpose();
        let context = || {
            format!(
                "cannot unpack {} into the temporary folder (see TMPDIR)",
                trace.path().display()
            )
        };
        Ok(Self { trace, stored: stored.with_context(context)?, contexts, until: None })
    }

    pub fn until(self, instant: Instant) -> Self {
        Self { stored: None, until: Some(instant), ..self }
    }

    /// With the class of each of the calls' contexts, from context 0 on; 0 for the usual one.
    pub fn command(&self, replay: &Built, classes: &[u8]) -> Command {
        let objects = self.trace.summary().allocations.clamp(1, 1 << 28);
        let mut program = Command::new(replay.path());
        program.args([setting("objects", [objects]), setting("context_classes", classes)]);
        program
    }

    pub fn totals(&self, program: &mut Command) -> Result<Totals> {
        program.arg(setting("writes_placements", [0])).stdout(Stdio::piped());
        parse_totals(&self.feed(program)?)
    }

    /// Returns what the program printed, if its output is a pipe.
    pub fn feed(&self, program: &mut Command) -> Result<String> {
        let reopen = |file: &File| File::open(format!("/proc/self/fd/{}", file.as_raw_fd()));
        let input = self.stored.as_ref().map(reopen).transpose()?;
        let mut child = (program.stdin(input.map_or_else(Stdio::piped, Stdio::from)))
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot run the allocator here; HOSTCC must build for this machine")?;
        let written = child
            .stdin
            .take()
            .map(|pipe| write_calls(self.trace, self.contexts.as_ref(), self.until, pipe));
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
