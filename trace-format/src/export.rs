//! Writes a trace as lines of text, which `docs/reference/import.md` specifies.

use std::io::{self, BufWriter, Write};

use serde::Serialize;

use crate::access_reader::{Step, interleave};
use crate::{Access, CallStacks, Error, Event, FrameId, Problem, Run, Trace};

pub(crate) const SIGNATURE: &str = "heapsmith-text";
pub(crate) const VERSION: u64 = 2;

/// Streams `trace` as text that [`import`](crate::import) reads back the same.
/// A failure of `out` is a [`Problem::Write`].
pub fn export(trace: &Trace, out: impl Write) -> Result<(), Error> {
    let unwritable = |error| Problem::Write(error).in_file(trace.path());
    let out = &mut BufWriter::with_capacity(64 << 10, out);
    write_definitions(out, trace, &trace.call_stacks()?).map_err(unwritable)?;
    let summary = trace.summary();
    let mut skipped_at_end = summary.skipped_accesses;
    interleave(trace, |step| {
        match step {
            Step::Event(event) => write_event(out, event),
            Step::Run(run, accesses) => {
                skipped_at_end = skipped_at_end.saturating_sub(run.skipped);
                write_run(out, run, accesses)
            }
        }
        .map_err(unwritable)
    })?;
    write_gap(out, skipped_at_end).map_err(unwritable)?;
    if let Some(miss) = summary.missed {
        writeln!(out, "missed {}", json(&miss)).map_err(unwritable)?;
    }
    if !summary.written_percent.is_empty() {
        writeln!(out, "written_percent {}", json(&summary.written_percent)).map_err(unwritable)?;
    }
    if let Some(library) = &summary.allocator {
        writeln!(out, "allocator {}", json(library)).map_err(unwritable)?;
    }
    let truncated = if summary.truncated { "truncated\n" } else { "" };
    writeln!(out, "unknown_blocks {}\n{truncated}end", summary.unknown_blocks)
        .and_then(|()| out.flush())
        .map_err(unwritable)
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("all keys are strings")
}

fn write_definitions(out: &mut impl Write, trace: &Trace, stacks: &CallStacks) -> io::Result<()> {
    // Version 2 only adds kinds of line, so a reader of version 1 can take a trace without them.
    let summary = trace.summary();
    let has_more = !summary.written_percent.is_empty() || summary.allocator.is_some();
    let version = if summary.shows_thread_ends() || has_more { VERSION } else { 1 };
    writeln!(out, "{SIGNATURE} {version}\norigin {}", json(trace.origin()))?;
    for (id, module) in stacks.modules().iter().enumerate() {
        writeln!(out, "module {id} {} {}", json(&module.path), json(&module.build_id))?;
    }
    for (id, frame) in (0..).zip(stacks.frames()) {
        writeln!(out, "frame {id} {} {:#x}", frame.module.0, frame.offset)?;
        for location in stacks.locations(FrameId(id)) {
            let (file, function) = (json(&location.file), json(&location.function));
            writeln!(out, "location {id} {} {file} {function}", location.line)?;
        }
    }
    for (id, extension) in (1..).zip(&stacks.extensions) {
        writeln!(out, "stack {id} {} {}", extension.inner.0, extension.caller.0)?;
    }
    Ok(())
}

fn write_event(out: &mut impl Write, event: Event) -> io::Result<()> {
    let mut line = |record: &str, thread: u32, id: u32, size: u64, more: &[u64]| {
        write!(out, "{record} {thread} {id} {size}")?;
        more.iter().try_for_each(|number| write!(out, " {number}"))?;
        out.write_all(b"\n")
    };
    match event {
        Event::Allocate { thread, object, request, stack } => {
            let (record, more): (_, &[u64]) = match (request.zeroed, request.align_log2) {
                (true, _) => ("calloc", &[stack.0.into()]),
                (_, 0) => ("malloc", &[stack.0.into()]),
                (_, align_log2) => ("memalign", &[stack.0.into(), 1 << align_log2]),
            };
            line(record, thread.0, object.0, request.size, more)
        }
        Event::Reallocate { thread, object, old_size, size, stack } => {
            line("realloc", thread.0, object.0, size, &[stack.0.into(), old_size])
        }
        Event::Free { thread, object, size } => line("free", thread.0, object.0, size, &[]),
        Event::Map { thread, mapping, size, reserved, stack } => {
            let record = if reserved { "reserve" } else { "map" };
            line(record, thread.0, mapping.0, size, &[stack.0.into()])
        }
        Event::Split { thread, mapping, at, tail } => {
            line("split", thread.0, mapping.0, at, &[tail.0.into()])
        }
        Event::Remap { thread, mapping, size, .. } => line("remap", thread.0, mapping.0, size, &[]),
        Event::Unmap { thread, mapping, size } => line("unmap", thread.0, mapping.0, size, &[]),
        Event::Time { microseconds } => writeln!(out, "time {microseconds}"),
        Event::ThreadEnd { thread } => writeln!(out, "exit {}", thread.0),
    }
}

fn write_gap(out: &mut impl Write, skipped: u64) -> io::Result<()> {
    if skipped == 0 { Ok(()) } else { writeln!(out, "skip {skipped}") }
}

fn write_run(out: &mut impl Write, run: &Run, accesses: &[Access]) -> io::Result<()> {
    write_gap(out, run.skipped)?;
    accesses.iter().try_for_each(|access| {
        let record = if access.is_write() { "write" } else { "read" };
        let (thread, size, offset) = (run.thread.0, access.size(), access.offset());
        match access.object() {
            Some(object) => writeln!(out, "{record} {thread} {} {size} {offset}", object.0),
            None => writeln!(out, "{record} {thread} - {size} {offset}"),
        }
    })
}
