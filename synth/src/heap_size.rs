//! The heap that a freestanding allocator needs, found by replaying traces on its real code.

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use heapsmith_trace::{Event, Trace};

use crate::compiler::{HOST, compile};
use crate::generate::{HEADER_FILE, SOURCE_FILE};
use crate::{Design, Target, emit};

const REPLAY: &str = include_str!("../c/bare/replay.c");
const STEP: u64 = 16 << 10;
/// For other inputs, and for memory that comes in several regions.
const MARGIN_SHARE: u64 = 8;
const LEAST_MARGIN: u64 = 128 << 10;

/// Bytes of one region, its map included.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct HeapSize {
    /// Every trace completed in this.
    pub needed_bytes: u64,
    /// That and an eighth more, or at least 128 KiB.
    pub with_margin_bytes: u64,
}

/// In the layout of `struct call` in `c/bare/replay.c`.
fn write_calls(trace: &Trace, out: impl Write) -> Result<()> {
    let (mut out, mut events, mut batch) = (BufWriter::new(out), trace.events(), Vec::new());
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

/// How far apart the lowest and highest blocks lay, unless the heap was too small.
fn replay(program: &Path, trace: &Trace, heap_bytes: u64) -> Result<Option<u64>> {
    let objects = trace.summary().allocations.clamp(1, 1 << 28);
    let mut child = Command::new(program)
        .args([heap_bytes.to_string(), objects.to_string()])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .context(
            "cannot run the allocator here to size its heap; HOSTCC must build for this machine",
        )?;
    let written =
        write_calls(trace, child.stdin.take().ok_or(io::Error::from(io::ErrorKind::BrokenPipe))?);
    let output = child.wait_with_output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "the replay of {} failed ({}) {}",
        trace.path().display(),
        output.status,
        complaint.trim_end()
    );
    written?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().parse().ok())
}

fn needed_bytes(program: &Path, trace: &Trace) -> Result<u64> {
    let roomy =
        trace.summary().peak_live_bytes.saturating_mul(64).saturating_add(1 << 30).min(1 << 44);
    let Some(span) = replay(program, trace, roomy)? else {
        bail!(
            "{} asks for a block or an alignment of 2 GiB or more, which this target cannot serve",
            trace.path().display()
        );
    };
    // The map takes 2 bytes for each KiB.
    let (mut bytes, mut step) = ((span + span / 500 + 4096).next_multiple_of(STEP), STEP);
    while bytes < roomy && replay(program, trace, bytes)?.is_none() {
        (bytes, step) = (bytes + step, 2 * step);
    }
    Ok(bytes.min(roomy))
}

impl HeapSize {
    /// Compiles the design for [`Target::Freestanding`] with `$HOSTCC` or `cc`, and runs it here.
    pub fn of(design: &Design, traces: &[Trace]) -> Result<Self> {
        let (source, header) =
            (emit::source(design, Target::Freestanding)?, Target::Freestanding.blocks().header);
        let program = compile(
            HOST,
            &[(SOURCE_FILE, &source), (HEADER_FILE, header), ("replay.c", REPLAY)],
            &[],
            &[],
        )?;
        let each = traces.iter().map(|trace| needed_bytes(&program.path(), trace));
        let needed_bytes = each.collect::<Result<Vec<_>>>()?.into_iter().max().unwrap_or(0);
        let margin = (needed_bytes / MARGIN_SHARE).max(LEAST_MARGIN);
        Ok(Self { needed_bytes, with_margin_bytes: (needed_bytes + margin).next_multiple_of(STEP) })
    }
}
