//! Where a replay put each block. `c/replay/output.h` is the other end.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use heapsmith_trace::ObjectId;

use crate::replay::calls::{Calls, Totals, parse_totals, setting};

const RECORD_BYTES: usize = 24;
const RECORDS_AT_ONCE: u64 = 4096;

/// What one allocation or realloc gave.
#[derive(Clone, Copy)]
pub(crate) struct Placed {
    pub object: ObjectId,
    pub context: u8,
    /// Below 2^47.
    pub address: u64,
    /// It is on a huge page, or in fast memory.
    pub is_favoured: bool,
    pub usable_bytes: u64,
    /// Since the placement before.
    pub frees_before: u64,
    pub footprint_bytes: u64,
}

/// They are in a file with no name, which each clone reads from its own position.
#[derive(Clone)]
pub(crate) struct Placements {
    file: Arc<File>,
    unread: std::ops::Range<u64>,
    /// The next comes last.
    buffer: Vec<Placed>,
    /// Of the heap, if it can shrink between placements.
    pub mean_and_final_bytes: Option<(u64, u64)>,
}

fn decode(record: &[u8; RECORD_BYTES]) -> Placed {
    let words = record.as_chunks::<8>().0;
    let [place, call, sizes] = [0, 1, 2].map(|index| u64::from_ne_bytes(words[index]));
    Placed {
        object: ObjectId(call as u32),
        context: (place >> 56) as u8,
        address: place << 8 >> 9,
        is_favoured: place & 1 == 1,
        usable_bytes: (sizes as u32).into(),
        frees_before: call >> 32,
        footprint_bytes: sizes >> 32 << 10,
    }
}

impl Placements {
    /// Runs a replay, and also returns its totals.
    pub fn of(calls: &Calls, program: &mut Command) -> Result<(Self, Totals)> {
        let file = tempfile::tempfile().context("cannot make a temporary file (see TMPDIR)")?;
        calls.feed(program.arg(setting("writes_placements", [1])).stdout(file.try_clone()?))?;
        let count = calls.trace.summary().allocations + calls.trace.summary().reallocations;
        let (end, length) = (count * RECORD_BYTES as u64, file.metadata()?.len());
        ensure!(
            length >= end,
            "the replay of {} stopped early: a block is too large for this target, or the temporary folder is full (see TMPDIR)",
            calls.trace.path().display()
        );
        let mut text = vec![0; (length - end) as usize];
        file.read_exact_at(&mut text, end)?;
        Ok((
            Self {
                file: Arc::new(file),
                unread: 0..count,
                buffer: Vec::new(),
                mean_and_final_bytes: None,
            },
            parse_totals(str::from_utf8(&text)?)?,
        ))
    }

    /// The next one, if there is any and it is `wanted`.
    pub fn next_if(&mut self, wanted: impl FnOnce(&Placed) -> bool) -> Result<Option<Placed>> {
        if self.buffer.is_empty() && !self.unread.is_empty() {
            let count = RECORDS_AT_ONCE.min(self.unread.end - self.unread.start);
            let mut records = vec![[0; RECORD_BYTES]; count as usize];
            self.file.read_exact_at(
                records.as_flattened_mut(),
                self.unread.start * RECORD_BYTES as u64,
            )?;
            self.buffer.extend(records.iter().rev().map(decode));
            self.unread.start += count;
        }
        Ok(self.buffer.pop_if(|next| wanted(next)))
    }
}
