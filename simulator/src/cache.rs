//! A set-associative cache with least-recently-used replacement. TLBs are the same over pages.

use crate::machine::Level;

const EMPTY: u64 = u64::MAX;

pub(crate) struct Cache {
    /// Set after set, each from most to least recently used.
    tags: Vec<u64>,
    ways: usize,
    set_mask: u64,
    pub misses: u64,
}

impl Cache {
    pub fn new(level: Level) -> Self {
        let sets = level.entries / level.ways;
        assert!(sets.is_power_of_two(), "sets are indexed by address bits");
        Self {
            tags: vec![EMPTY; level.entries],
            ways: level.ways,
            set_mask: sets as u64 - 1,
            misses: 0,
        }
    }

    /// Looks up a line or page by its number, brings it in, and says whether it was there.
    #[inline(always)]
    pub fn hits(&mut self, number: u64) -> bool {
        let first = (number & self.set_mask) as usize * self.ways;
        let mut carried = number;
        for tag in &mut self.tags[first..first + self.ways] {
            carried = std::mem::replace(tag, carried);
            if carried == number {
                return true;
            }
        }
        self.misses += 1;
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::prelude::*;

    #[test]
    fn a_hit_is_a_reuse_within_fewer_distinct_lines_than_the_set_has_ways() {
        let mut cache = Cache::new(Level { entries: 16, ways: 4, cycles: 0 });
        let mut random = StdRng::seed_from_u64(5);
        let mut history: Vec<u64> = Vec::new();
        for _ in 0..5000 {
            let line = random.random_range(0..32);
            let since: std::collections::HashSet<_> = history
                .iter()
                .rev()
                .take_while(|&&other| other != line)
                .filter(|&other| other % 4 == line % 4)
                .collect();
            assert_eq!(cache.hits(line), history.contains(&line) && since.len() < 4);
            history.push(line);
        }
        assert!((2000..3000).contains(&cache.misses));
    }
}
