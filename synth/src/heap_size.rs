//! The heap that a freestanding allocator needs, found by replaying traces on its real code.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail};
use heapsmith_trace::Trace;

use crate::calls::{CALLS_HEADER, Calls};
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

/// How far apart the lowest and highest blocks lay, unless the heap was too small.
fn replay(program: &Path, calls: &Calls, heap_bytes: u64) -> Result<Option<u64>> {
    let output =
        calls.feed(Command::new(program).args([heap_bytes.to_string(), calls.objects()]))?;
    Ok(output.trim().parse().ok())
}

fn needed_bytes(program: &Path, trace: &Trace) -> Result<u64> {
    let calls = Calls::of(trace)?;
    let roomy =
        trace.summary().peak_live_bytes.saturating_mul(64).saturating_add(1 << 30).min(1 << 44);
    let Some(span) = replay(program, &calls, roomy)? else {
        bail!(
            "{} asks for a block or an alignment of 2 GiB or more, which this target cannot serve",
            trace.path().display()
        );
    };
    // The map takes 2 bytes for each KiB, and more if it is hardened.
    let (mut bytes, mut step) = ((span + span / 500 + 4096).next_multiple_of(STEP), STEP);
    while bytes < roomy && replay(program, &calls, bytes)?.is_none() {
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
            &[(SOURCE_FILE, &source), (HEADER_FILE, header), CALLS_HEADER, ("replay.c", REPLAY)],
            &[],
            &[],
        )?;
        let each = traces.iter().map(|trace| needed_bytes(&program.path(), trace));
        let needed_bytes = each.collect::<Result<Vec<_>>>()?.into_iter().max().unwrap_or(0);
        let margin = (needed_bytes / MARGIN_SHARE).max(LEAST_MARGIN);
        Ok(Self { needed_bytes, with_margin_bytes: (needed_bytes + margin).next_multiple_of(STEP) })
    }
}
