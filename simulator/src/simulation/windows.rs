//! Scales what was counted in a sampled trace's windows up to the whole run.
//!
//! Each window stands for itself and for the accesses that were passed over before it. How far
//! that may be off is judged by how much its rate differs from the previous window's.

use crate::memory::Counts;

/// A shorter one, as when a thread finishes late, is too noisy to stand for a gap.
const SHORTEST_WINDOW: u64 = 1 << 12;
/// Standard deviations either way that hold 95 %.
const CONFIDENCE: f64 = 1.96;

pub(super) struct Estimate {
    pub counts: Counts,
    /// Absent if nothing was left out.
    pub errors: Option<Counts>,
}

impl Estimate {
    pub fn exact(counts: Counts) -> Self {
        Self { counts, errors: None }
    }
}

#[derive(Default)]
pub(super) struct Windows {
    /// The counts at the open window's start, and after its latest access.
    start: Counts,
    end: Counts,
    measured: u64,
    passed_over: u64,
    measured_earlier: u64,
    /// Accesses that the closed windows stand for.
    covered: u64,
    totals: Counts<f64>,
    variances: Counts<f64>,
    /// Of the latest closed window: its counts per access, and how they changed from the one before.
    rates: Counts<f64>,
    changes: Counts<f64>,
}

impl Windows {
    #[inline]
    pub fn measure(&mut self, accesses: u64, counts: &Counts) {
        self.measured += accesses;
        self.end = *counts;
    }

    /// Closes the open window. The next starts from `counts`.
    pub fn pass_over(&mut self, accesses: u64, counts: &Counts) {
        self.close();
        self.passed_over = self.passed_over.saturating_add(accesses);
        (self.start, self.end) = (*counts, *counts);
    }

    /// How many accesses each of the open window's stands for, if it closes now.
    pub fn weight(&self) -> f64 {
        let is_usable = self.measured >= SHORTEST_WINDOW || self.measured > 0 && self.covered == 0;
        if is_usable { 1.0 + self.passed_over as f64 / self.measured as f64 } else { 0.0 }
    }

    /// The accesses before the open window that it will stand for.
    pub fn passed_over(&self) -> u64 {
        self.passed_over
    }

    pub fn all_measured(&self) -> u64 {
        self.measured_earlier + self.measured
    }

    fn close(&mut self) {
        if self.weight() > 0.0 {
            for index in 0..self.rates.0.len() {
                let count = (self.end.0[index] - self.start.0[index]) as f64;
                let rate = count / self.measured as f64;
                self.changes.0[index] = rate - std::mem::replace(&mut self.rates.0[index], rate);
                self.totals.0[index] += count;
            }
            self.measured_earlier += self.measured;
            let passed_over = std::mem::take(&mut self.passed_over);
            self.extrapolate(passed_over);
            self.covered = self.covered.saturating_add(std::mem::take(&mut self.measured));
        }
        self.passed_over = self.passed_over.saturating_add(std::mem::take(&mut self.measured));
    }

    fn extrapolate(&mut self, accesses: u64) {
        self.covered = self.covered.saturating_add(accesses);
        for index in 0..self.rates.0.len() {
            self.totals.0[index] += self.rates.0[index] * accesses as f64;
            self.variances.0[index] += (self.changes.0[index] * accesses as f64).powi(2) / 2.0;
        }
    }

    /// The last window also stands for whatever follows it.
    pub fn finish(mut self, all_accesses: u64) -> Estimate {
        self.close();
        self.extrapolate(all_accesses.saturating_sub(self.covered));
        let errors = self.variances.0.map(|variance| (CONFIDENCE * variance.sqrt()).round() as u64);
        Estimate {
            counts: Counts(self.totals.0.map(|total| total.round() as u64)),
            errors: Some(Counts(errors)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Counter::L1Misses;
    use rand::prelude::*;

    #[test]
    fn the_error_holds_the_truth_about_nineteen_times_in_twenty() {
        const WINDOW: u64 = 10_000;
        let mut random = StdRng::seed_from_u64(6);
        let mut trial = || {
            let (mut windows, mut counts, mut truth) = (Windows::default(), Counts::default(), 0);
            for stretch in 0..2000 {
                let misses = stretch / 10 + random.random_range(0..500);
                truth += misses;
                counts[L1Misses] += misses;
                match stretch % 20 {
                    0 => windows.measure(WINDOW, &counts),
                    _ => windows.pass_over(WINDOW, &counts),
                }
            }
            let Estimate { counts, errors } = windows.finish(2000 * WINDOW);
            counts[L1Misses].abs_diff(truth) <= errors.unwrap()[L1Misses]
        };
        let held = (0..400).filter(|_| trial()).count();
        assert!((360..=396).contains(&held), "{held}");
    }
}
