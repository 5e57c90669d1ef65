//! LLFree's lower level: a bit for each frame, and a counter for each huge frame's worth.

use super::{CHILD, TREE};
use crate::parts::sparse::Sparse;
use crate::probe::Probe;

const ROW: u64 = 64;
const ROWS: u64 = CHILD / ROW;

pub(super) struct Lower {
    /// A set bit is a frame in use. The real code leaves a huge frame's bits clear, and marks its
    /// counter.
    rows: Sparse<[u64; ROWS as usize]>,
    frames: u64,
    address: u64,
}

/// The aligned group of `count` numbers that holds `start`, from there round.
fn round_from(start: u64, count: u64) -> impl Iterator<Item = u64> {
    (0..count).map(move |step| start / count * count + (start + step) % count)
}

impl Lower {
    pub fn new(frames: u64, address: u64) -> Self {
        let mut lower =
            Self { rows: Sparse::new(frames.div_ceil(TREE) * TREE / CHILD), frames, address };
        for missing in frames..frames.next_multiple_of(TREE) {
            lower.rows.get_mut(missing / CHILD)[(missing / ROW % ROWS) as usize] |=
                1 << (missing % ROW);
        }
        lower
    }

    /// A cache line for each child's bits, and one for each tree's counters.
    pub fn metadata_bytes(frames: u64) -> u64 {
        64 * (frames.div_ceil(CHILD) + frames.div_ceil(TREE))
    }

    /// One frame or a child's worth, searching round the tree from the row of `start`.
    pub fn take(&mut self, start: u64, count: u64, probe: &mut impl Probe) -> Option<u64> {
        round_from(start / CHILD, TREE / CHILD).find_map(|child| {
            probe.write(self.counter_address(child), 2);
            let rows = self.rows.get_mut(child);
            if count == CHILD {
                return (*rows == [0; _]).then(|| {
                    *rows = [u64::MAX; _];
                    child * CHILD
                });
            }
            let row =
                round_from(start / ROW % ROWS, ROWS).find(|&row| rows[row as usize] != u64::MAX)?;
            let bit = rows[row as usize].trailing_ones();
            rows[row as usize] |= 1 << bit;
            probe.write(self.address + 64 * child + 8 * row, 8);
            Some(child * CHILD + row * ROW + u64::from(bit))
        })
    }

    pub fn give(&mut self, frame: u64, count: u64, probe: &mut impl Probe) {
        probe.write(self.counter_address(frame / CHILD), 2);
        let rows = self.rows.get_mut(frame / CHILD);
        if count == CHILD {
            return *rows = [0; _];
        }
        rows[(frame / ROW % ROWS) as usize] &= !(1 << (frame % ROW));
        probe.write(self.address + frame / ROW * 8, 8);
    }

    fn counter_address(&self, child: u64) -> u64 {
        self.address
            + 64 * (self.frames.div_ceil(CHILD) + child * CHILD / TREE)
            + 2 * (child % (TREE / CHILD))
    }
}
