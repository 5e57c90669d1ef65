//! Reads what a replayer touches while it runs under a tracer.

use std::fs::File;
use std::io;
use std::path::Path;
use std::process::Command;

use heapsmith_models::Observer;
use heapsmith_runner::memory_file;
use memmap2::MmapMut;

use super::protocol::Header;

/// Sparse, so only what a batch fills takes memory.
const JOURNAL_BYTES: u64 = 2 << 30;
/// A thread's own variables lie not far above its stack, and are not a part of it.
const STACK_BELOW: u64 = 256 << 10;
const STACK_ABOVE: u64 = 256;
/// These follow `tracer/c/protocol.h`.
const SIZE_SHIFT: u32 = 48;
const WRITE_SHIFT: u32 = 63;

/// Runs a program so that each of its accesses is appended to a file, as `docs/internals/raw-records.md` has it.
pub trait AccessTracer: std::fmt::Debug + Send + Sync {
    /// The command that runs `program` and fills `journal`.
    fn command(&self, program: &Path, journal: &Path) -> anyhow::Result<Command>;
}

pub(crate) struct OwnAccesses {
    pub file: File,
    mapping: MmapMut,
}

impl OwnAccesses {
    pub fn new() -> io::Result<Self> {
        let file = memory_file("heapsmith-accesses")?;
        file.set_len(JOURNAL_BYTES)?;
        // SAFETY: only the replayer writes to the file, while its batch is awaited. If a thread of
        // the allocator adds words later, any value is still a valid number.
        let mapping = unsafe { MmapMut::map_mut(&file)? };
        Ok(Self { file, mapping })
    }

    /// The words since the last call, unless they did not fit.
    pub fn take(&mut self) -> Option<&[u64]> {
        let (count, words) = bytemuck::cast_slice_mut(&mut self.mapping).split_first_mut()?;
        words.get(..std::mem::take::<u64>(count) as usize)
    }
}

/// Passes on the next call's accesses: those between two writes to the replayer's marker.
/// Those to the stack are left out, since in the program they would be to lines already in use.
pub(super) fn report_call(words: &mut &[u64], header: &Header, observer: &mut dyn Observer) {
    let address = |word: u64| word % (1 << SIZE_SHIFT);
    let mut parts = words.splitn(3, |&word| address(word) == header.marker).skip(1);
    let (&on_stack, accesses) = parts.next().and_then(<[u64]>::split_first).unwrap_or((&0, &[]));
    let stack = address(on_stack).saturating_sub(STACK_BELOW)..address(on_stack) + STACK_ABOVE;
    for &word in accesses {
        let bytes = (word >> SIZE_SHIFT) % (1 << (WRITE_SHIFT - SIZE_SHIFT));
        match word >> WRITE_SHIFT {
            _ if word == 0 => observer.system_call(),
            _ if stack.contains(&address(word)) => {}
            0 => observer.metadata_read(address(word), bytes),
            _ => observer.metadata_written(address(word), bytes),
        }
    }
    *words = parts.next().unwrap_or_default();
}
