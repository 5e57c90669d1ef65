//! The heap that a freestanding allocator needs, found by replaying traces on its real code.

use anyhow::{Result, bail};
use heapsmith_trace::Trace;

use crate::Design;
use crate::Target;
use crate::replay::calls::Calls;
use crate::replay::freestanding::{FreestandingReplay, roomy_bytes};
use crate::replay::matching;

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
    /// The most that was live in any of the traces.
    pub peak_live_bytes: u64,
}

fn needed_bytes(program: &FreestandingReplay, calls: &Calls) -> Result<u64> {
    let (trace, roomy) = (calls.trace, roomy_bytes(calls.trace));
    let Some(span) = program.extent(calls, roomy)? else {
        bail!(
            "{} asks for a block or an alignment of 2 GiB or more, which this target cannot serve",
            trace.path().display()
        );
    };
    // The map takes 2 bytes for each KiB, and more if it is hardened.
    let (mut bytes, mut step) = ((span + span / 500 + 4096).next_multiple_of(STEP), STEP);
    while bytes < roomy && program.extent(calls, bytes)?.is_none() {
        (bytes, step) = (bytes + step, 2 * step);
    }
    Ok(bytes.min(roomy))
}

impl HeapSize {
    /// Compiles the design for [`Target::Freestanding`] with `$HOSTCC` or `cc`, and runs it here.
    pub fn of(design: &Design, traces: &[Trace]) -> Result<Self> {
        let program = FreestandingReplay::compile(design)?;
        let each = traces.iter().map(|trace| {
            needed_bytes(&program, &matching::calls(design, Target::Freestanding, trace)?)
        });
        let needed_bytes = each.collect::<Result<Vec<_>>>()?.into_iter().max().unwrap_or(0);
        let margin = (needed_bytes / MARGIN_SHARE).max(LEAST_MARGIN);
        let peak_live_bytes =
            traces.iter().map(|trace| trace.summary().peak_live_bytes).fold(0, u64::max);
        Ok(Self {
            peak_live_bytes,
            needed_bytes,
            with_margin_bytes: (needed_bytes + margin).next_multiple_of(STEP),
        })
    }
}
