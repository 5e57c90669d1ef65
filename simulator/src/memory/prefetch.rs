//! Which misses a core's prefetchers would have seen coming.

use super::{LINE_BITS, PAGE_BITS};

/// Each prefetcher remembers 64 things.
const SLOT_BITS: u32 = 6;
/// Stands for the adjacent-line, stream and region prefetchers together.
const NEAR_LINES: u64 = 16;
const LONGEST_STRIDE: u64 = 1024;

pub(super) struct Prefetchers {
    /// By page: the line of its latest miss.
    lines: [u64; 1 << SLOT_BITS],
    /// By instruction: the address of its latest miss, and the step to that.
    strides: [(u64, i64); 1 << SLOT_BITS],
}

fn slot_of(key: u64) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOT_BITS)) as usize
}

impl Prefetchers {
    pub fn new() -> Self {
        Self { lines: [u64::MAX; _], strides: [(0, 0); _] }
    }

    /// For each first-level miss, in order. `instruction` is anything that tells one from another.
    #[inline]
    pub fn foresee(&mut self, address: u64, instruction: u64) -> bool {
        let line = address >> LINE_BITS;
        let neighbour = std::mem::replace(&mut self.lines[slot_of(address >> PAGE_BITS)], line);
        let latest = &mut self.strides[slot_of(instruction)];
        let step = address.wrapping_sub(latest.0) as i64;
        let (_, stride) = std::mem::replace(latest, (address, step));
        (neighbour.abs_diff(line) <= NEAR_LINES)
            | (step == stride && step.unsigned_abs() <= LONGEST_STRIDE)
    }
}
