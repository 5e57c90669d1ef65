//! The heap that a freestanding allocator needs, found by replaying traces on its real code.

use anyhow::{Context, Result};
use heapsmith_trace::Trace;

use crate::Design;
use crate::Target;
use crate::replay::calls::Calls;
use crate::replay::freestanding::{FreestandingReplay, roomy_bytes};
use crate::replay::matching;

pub(crate) const STEP: u64 = 16 << 10;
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

/// The region for blocks that lay this far apart in a roomy one; None if even that was too small.
pub(crate) fn with_map(design: &Design, extent: Option<u64>, trace: &Trace) -> Result<u64> {
    let extent = extent.with_context(|| {
        format!(
            "{} asks for a block or an alignment of 2 GiB or more, which this target cannot serve",
            trace.path().display()
        )
    })?;
    // The map takes 2 bytes for each KiB, and hardening a bit for each step.
    let live_bits = if design.hardened { extent / u64::from(8 * design.alignment - 2) } else { 0 };
    Ok(extent + extent / 500 + live_bits + 4096)
}

fn needed_bytes(design: &Design, program: &FreestandingReplay, calls: &Calls) -> Result<u64> {
    let roomy = roomy_bytes(calls.trace);
    let likely = with_map(design, program.extent(calls, roomy)?, calls.trace)?;
    let (mut bytes, mut step) = (likely.next_multiple_of(STEP), STEP);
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
            needed_bytes(design, &program, &matching::calls(design, Target::Freestanding, trace)?)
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
