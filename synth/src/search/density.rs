//! Sorts large sizes into dense and sparse ones, by how much of them the traces saw written.

use crate::Profile;
use crate::design::LARGE_KIB;

/// A block takes a moment to fill, so even a dense one is seldom seen whole every time.
const DENSE_PERCENT: u8 = 80;
const SPARSE_PERCENT: u8 = 50;
/// A larger input has larger blocks. So what is known of a size also holds for so many doublings of
/// it, unless those were seen too.
const DOUBLINGS: u32 = 2;

impl Profile {
    fn large_sizes_kib(&self, is_wanted: impl Fn(u8) -> bool) -> Vec<u32> {
        let is_it = |&kib: &u32| {
            let bytes = u64::from(kib) << 10;
            let nearest = self.written_percent.range(bytes >> DOUBLINGS..=bytes).next_back();
            nearest.is_some_and(|(_, &percent)| is_wanted(percent))
        };
        let all = (0..u32::BITS).map(|power| 1 << power).filter(|kib| LARGE_KIB.contains(kib));
        all.filter(is_it).collect()
    }

    pub(crate) fn dense_kib(&self) -> Vec<u32> {
        self.large_sizes_kib(|percent| percent >= DENSE_PERCENT)
    }

    pub(crate) fn sparse_kib(&self) -> Vec<u32> {
        self.large_sizes_kib(|percent| percent < SPARSE_PERCENT)
    }
}
