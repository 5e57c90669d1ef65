//! Replays traces on a freestanding allocator's real code, through `c/replay/freestanding.c`.

use std::process::Command;

use anyhow::Result;
use heapsmith_trace::Trace;

use crate::emit::compiler::{Built, HOST, compile};
use crate::emit::files::{HEADER_FILE, SOURCE_FILE};
use crate::replay::calls::{CALLS_HEADER, Calls};
use crate::replay::matching::EACH_ITS_OWN_CLASS;
use crate::replay::placements::{PLACEMENTS_HEADER, Placements, class_list};
use crate::{Design, Target, emit};

/// Where the placements in fast memory begin. The rest begin at twice that.
pub(crate) const FAST_MEMORY: u64 = 1 << 44;

/// A heap that no design runs out of.
pub(crate) fn roomy_bytes(trace: &Trace) -> u64 {
    trace.summary().peak_live_bytes.saturating_mul(64).saturating_add(1 << 30).min(FAST_MEMORY)
}

pub(crate) struct FreestandingReplay(Built);

impl FreestandingReplay {
    pub fn compile(design: &Design) -> Result<Self> {
        let files = [
            (SOURCE_FILE, &*emit::replayed_source(design, Target::Freestanding)?),
            (HEADER_FILE, Target::Freestanding.blocks().header),
            CALLS_HEADER,
            PLACEMENTS_HEADER,
            ("replay.c", include_str!("../../c/replay/freestanding.c")),
        ];
        compile(HOST, &files, &[], &[]).map(Self)
    }

    fn command(&self, calls: &Calls, heap_bytes: u64, classes: &[u8]) -> Command {
        let mut program = Command::new(self.0.path());
        program.args([heap_bytes.to_string(), calls.objects(), class_list(classes)]);
        program
    }

    /// How far apart the lowest and highest blocks lay, unless the heap was too small.
    pub fn extent(&self, calls: &Calls, heap_bytes: u64) -> Result<Option<u64>> {
        Ok(calls
            .feed(&mut self.command(calls, heap_bytes, &EACH_ITS_OWN_CLASS))?
            .trim()
            .parse()
            .ok())
    }

    /// With the class of each of the calls' contexts; 0 for the usual one.
    pub fn place(&self, calls: &Calls, classes: &[u8], fast_bytes: u64) -> Result<Placements> {
        let mut program = self.command(calls, roomy_bytes(calls.trace), classes);
        Ok(Placements::of(calls, program.arg(fast_bytes.min(FAST_MEMORY / 2).to_string()))?.0)
    }
}
