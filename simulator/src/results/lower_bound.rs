//! The least memory that any allocator could do with: the peak of the live objects, each rounded up
//! to its alignment.

/// For objects aligned to 8 bytes, and for malloc's rule: 16, or 8 if they are no larger than that.
#[derive(Clone, Copy, Default)]
pub(crate) struct LowerBounds {
    live: [u64; 2],
    peak: [u64; 2],
    peak_with_mappings: [u64; 2],
    pub mapped_bytes: u64,
}

#[inline(always)]
fn rounded(size: u64) -> [u64; 2] {
    let by_words = (size + 7) & !7;
    [by_words, if size > 8 { (size + 15) & !15 } else { by_words }]
}

impl LowerBounds {
    #[inline(always)]
    pub fn add(&mut self, size: u64) {
        let bytes = rounded(size);
        self.live = [self.live[0] + bytes[0], self.live[1] + bytes[1]];
        self.note_peaks();
    }

    #[inline(always)]
    pub fn remove(&mut self, size: u64) {
        let bytes = rounded(size);
        self.live = [self.live[0] - bytes[0], self.live[1] - bytes[1]];
    }

    pub fn remap(&mut self, old_bytes: u64, bytes: u64) {
        self.mapped_bytes = self.mapped_bytes - old_bytes + bytes;
        self.note_peaks();
    }

    pub fn bytes(&self, alignment: u64, with_mappings: bool) -> u64 {
        (if with_mappings { self.peak_with_mappings } else { self.peak })
            [usize::from(alignment >= 16)]
    }

    #[inline(always)]
    fn note_peaks(&mut self) {
        for rule in 0..2 {
            self.peak[rule] = self.peak[rule].max(self.live[rule]);
            self.peak_with_mappings[rule] =
                self.peak_with_mappings[rule].max(self.live[rule] + self.mapped_bytes);
        }
    }
}
