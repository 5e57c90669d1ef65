//! A replay as a log with addresses, to set beside the real allocator's.

use std::io::{self, BufWriter, Write};

use anyhow::{Result, bail};
use heapsmith_models::{Allocator, Block, Call, CallKind, Observer};
use heapsmith_trace::Trace;

use crate::Failure;
use crate::passes::batches::{Batches, LARGEST_BATCH};
use crate::room::Watch;

/// In Android's `record_allocs` format.
struct Log<W> {
    out: W,
    shift: u64,
    outcome: io::Result<()>,
}

impl<W: Write> Observer for Log<W> {
    fn metadata_read(&mut self, _: u64, _: u64) {}

    fn metadata_written(&mut self, _: u64, _: u64) {}

    fn metadata_walked(&mut self, _: u64, _: &mut dyn Iterator<Item = u64>) {}

    fn served(&mut self, call: &Call, old: Option<Block>, new: Option<Block>) {
        let [old, new] =
            [old, new].map(|block| block.map_or(0, |block| block.address.wrapping_add(self.shift)));
        let (out, thread, size) = (&mut self.out, call.thread + 1, call.size);
        let written = match (call.kind, call.align_log2) {
            (CallKind::Free, _) => writeln!(out, "{thread}: free {old:#x}"),
            (CallKind::Realloc, _) => writeln!(out, "{thread}: realloc {new:#x} {old:#x} {size}"),
            (CallKind::Calloc, 0) => writeln!(out, "{thread}: calloc {new:#x} 1 {size}"),
            (CallKind::Malloc, 0) => writeln!(out, "{thread}: malloc {new:#x} {size}"),
            (_, log2) => writeln!(out, "{thread}: memalign {new:#x} {} {size}", 1u64 << log2),
        };
        if written.is_err() {
            self.outcome = written;
        }
    }
}

/// `shift` is added to every address.
pub(crate) fn write(
    trace: &Trace,
    allocator: &mut dyn Allocator,
    shift: u64,
    out: impl Write,
    watch: &mut Watch,
) -> Result<()> {
    let mut log = Log { out: BufWriter::new(out), shift, outcome: Ok(()) };
    let mut batches = Batches::new(trace);
    while log.outcome.is_ok() && batches.advance(LARGEST_BATCH as usize)? {
        if let Err(stop) = batches.batch.serve(allocator, Some(&mut log)) {
            let Failure { call, reason, .. } = Failure::new(batches.batch.start, stop);
            bail!("it gave up at call {call}: {reason}");
        }
        watch.look()?;
    }
    Ok(log.outcome.and_then(|()| log.out.flush())?)
}
