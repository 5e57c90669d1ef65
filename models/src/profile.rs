//! What some models take from a trace before they replay it.

use std::cmp::Reverse;

/// Sizes are counted in steps of this.
pub(crate) const GRANULE: u64 = 16;
pub(crate) const LARGEST_COUNTED: u64 = 1 << 20;

/// A trace's threads and how often it asks for each size.
#[derive(Clone, Debug)]
pub struct Profile {
    pub(crate) threads: u32,
    /// By granules.
    requests: Vec<u64>,
}

impl Profile {
    /// With no requests yet.
    pub fn new(threads: u32) -> Self {
        Self { threads, requests: vec![0; (LARGEST_COUNTED / GRANULE) as usize + 1] }
    }

    /// Notes an allocation or a reallocation.
    #[inline]
    pub fn count(&mut self, size: u64) {
        if let Some(count) = self.requests.get_mut(size.max(1).div_ceil(GRANULE) as usize) {
            *count += 1;
        }
    }

    /// In ascending order.
    pub(crate) fn commonest_sizes(&self, most: usize) -> Vec<u64> {
        let mut granules: Vec<usize> =
            (0..self.requests.len()).filter(|&index| self.requests[index] > 0).collect();
        granules.sort_by_key(|&index| Reverse(self.requests[index]));
        granules.truncate(most);
        granules.sort_unstable();
        granules.into_iter().map(|index| index as u64 * GRANULE).collect()
    }
}
