//! Replays traces on a freestanding allocator's real code, through `c/replay/freestanding/backend.h`.

use std::process::Command;

use anyhow::Result;
use heapsmith_trace::Trace;

use crate::emit::compiler::{Built, HOST, compile};
use crate::emit::files::SOURCE_FILE;
use crate::replay::calls::{Calls, INPUT_AND_OUTPUT, MAIN, setting};
use crate::replay::matching::EACH_ITS_OWN_CLASS;
use crate::replay::placements::Placements;
use crate::{Design, Target, emit};

/// Where the placements in fast memory begin. The rest begin at twice that.
pub(crate) const FAST_MEMORY: u64 = 1 << 44;

/// A heap that no design runs out of.
pub(crate) fn roomy_bytes(trace: &Trace) -> u64 {
    trace.summary().peak_live_bytes.saturating_mul(64).saturating_add(1 << 30).min(FAST_MEMORY)
}

pub(crate) const BACKEND: &str = include_str!("../../c/replay/freestanding/backend.h");

/// The settings that give that backend its memory.
pub(crate) fn regions(heap_bytes: u64, fast_bytes: u64) -> [String; 2] {
    [setting("heap_bytes", [heap_bytes]), setting("fast_bytes", [fast_bytes])]
}

pub(crate) struct FreestandingReplay(Built);

impl FreestandingReplay {
    pub fn compile(design: &Design) -> Result<Self> {
        let header = Target::Freestanding.blocks().header;
        let files = [
            (SOURCE_FILE, &*emit::replayed_source(design, Target::Freestanding)?),
            ("replay.c", &emit::join([&INPUT_AND_OUTPUT[..], &[header, BACKEND, MAIN]].concat())),
        ];
        compile(HOST, &files, &["-D_DEFAULT_SOURCE"], &[]).map(Self)
    }

    fn command(&self, calls: &Calls, classes: &[u8], heap_bytes: u64, fast_bytes: u64) -> Command {
        let mut program = calls.command(&self.0, classes);
        program.args(regions(heap_bytes, fast_bytes));
        program
    }

    /// How far apart the lowest and highest blocks lay, unless the heap was too small.
    pub fn extent(&self, calls: &Calls, heap_bytes: u64) -> Result<Option<u64>> {
        let mut program = self.command(calls, &EACH_ITS_OWN_CLASS, heap_bytes, 0);
        Ok(calls.totals(&mut program)?.remove("extent_bytes"))
    }

    /// With the class of each of the calls' contexts; 0 for the usual one.
    pub fn place(&self, calls: &Calls, classes: &[u8], fast_bytes: u64) -> Result<Placements> {
        let (heap_bytes, fast_bytes) = (roomy_bytes(calls.trace), fast_bytes.min(FAST_MEMORY / 2));
        Ok(Placements::of(calls, &mut self.command(calls, classes, heap_bytes, fast_bytes))?.0)
    }
}
