//! When records were made. The program never reads a clock, which would slow its calls. Instead the
//! records that one look finds are taken to be spread evenly over the time since the look before.

/// Microseconds since a process started.
#[derive(Clone, Copy, Default)]
pub(crate) struct Clock {
    now: f64,
    per_record: f64,
    /// The time of the latest look.
    until: f64,
}

impl Clock {
    /// The next look has found so many records.
    pub fn look(&mut self, microseconds: u64, records: u64) {
        let (now, until) = (self.until, microseconds as f64);
        *self = Self { now, per_record: (until - now) / records.max(1) as f64, until };
    }

    /// Returns the time of the first of them.
    #[inline]
    pub fn pass(&mut self, records: usize) -> u64 {
        let later = self.until.min(self.now + self.per_record * records as f64);
        std::mem::replace(&mut self.now, later) as u64
    }

    pub fn latest_look(&self) -> u64 {
        self.until as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_are_spread_between_two_looks() {
        let mut clock = Clock::default();
        clock.look(5000, 0);
        clock.look(6000, 10);
        assert_eq!([4, 4, 4, 4].map(|records| clock.pass(records)), [5000, 5400, 5800, 6000]);
    }
}
