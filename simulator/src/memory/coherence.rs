//! Remembers which lines each core has lost to another's write, to tell true sharing from false.

use rustc_hash::FxHashMap;

use super::{Counter, Counts};

#[derive(Default)]
pub(super) struct Losses {
    /// By line: each core that lost it, with a bit for each byte written since.
    by_line: FxHashMap<u64, Vec<(usize, u64)>>,
}

impl Losses {
    pub fn note_loss(&mut self, core: usize, line: u64) {
        self.by_line.entry(line).or_default().push((core, 0));
    }

    #[inline]
    pub fn note_write(&mut self, line: u64, bytes: u64) {
        for (_, written) in self.by_line.get_mut(&line).into_iter().flatten() {
            *written |= bytes;
        }
    }

    /// `core` wants these bytes, and does not have their line. Returns whether it had lost it.
    pub fn note_miss(&mut self, core: usize, line: u64, bytes: u64, counts: &mut Counts) -> bool {
        let Some(losers) = self.by_line.get_mut(&line) else { return false };
        let Some(index) = losers.iter().position(|loser| loser.0 == core) else { return false };
        counts[Counter::CoherenceMisses] += 1;
        counts[Counter::FalseSharingMisses] += u64::from(losers.swap_remove(index).1 & bytes == 0);
        if losers.is_empty() {
            self.by_line.remove(&line);
        }
        true
    }
}
