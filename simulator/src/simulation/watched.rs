//! A hierarchy, and what its counts say of the whole run if it saw only a sample.

use heapsmith_models::Backing;
use heapsmith_trace::{Access, Summary};

use super::windows::{Estimate, Windows};
use crate::machine::Specification;
use crate::memory::{Counter, Counts, Doubts, Hierarchy};

/// After a gap, this many accesses only bring the caches up to date.
pub(super) const WARM_UP: u64 = 1 << 13;
/// What is left of a window of heapsmith's own tracers.
const USUALLY_MEASURED: f64 = ((1 << 15) - WARM_UP) as f64;
/// The share by which a sampled count can be off even where all windows agree, since the first
/// levels are not quite as they would have been. `docs/results/validation.md` has the cases.
const SAMPLING_BIAS: f64 = 0.02;
/// A line that is seen again was mostly in use meanwhile, so few of the doubted hits are false.
const SHARE_OF_FALSE_HITS: f64 = 0.25;
/// The intervals of these counts proved too narrow. Nine errors in ten were within these shares.
const LEAST_ERRORS: [(Counter, f64); 4] = [
    (Counter::L1Misses, 0.08),
    (Counter::L2Misses, 0.25),
    (Counter::DtlbMisses, 0.15),
    (Counter::LlcMisses, 0.6),
];

pub(super) struct Watched {
    pub hierarchy: Hierarchy,
    pub windows: Windows,
}

impl Watched {
    pub fn new(machine: &Specification, backing: &Backing) -> Self {
        let mut hierarchy = Hierarchy::new(machine);
        hierarchy.pin(&backing.tiers);
        Self { hierarchy, windows: Windows::default() }
    }

    /// For the first accesses after `skipped` were left out. `is_last` if the next are measured.
    pub fn warm_up(
        &mut self,
        thread: u32,
        skipped: u64,
        accesses: &[Access],
        bases: &[u64],
        is_last: bool,
    ) {
        self.hierarchy.weigh(0.0);
        self.hierarchy.run(thread, accesses, bases, |_, _| ());
        self.windows
            .pass_over(skipped.saturating_add(accesses.len() as u64), &self.hierarchy.counts);
        if is_last {
            self.hierarchy.weigh(1.0 + self.windows.passed_over() as f64 / USUALLY_MEASURED);
        }
    }

    #[inline]
    pub fn measure(
        &mut self,
        thread: u32,
        accesses: &[Access],
        bases: &[u64],
        missed: impl FnMut(usize, [u64; 3]),
    ) {
        self.hierarchy.run(thread, accesses, bases, missed);
        self.windows.measure(accesses.len() as u64, &self.hierarchy.counts);
    }

    pub fn estimate(self, summary: &Summary) -> Estimate {
        let (counts, all) =
            (self.hierarchy.counts, summary.accesses.saturating_add(summary.skipped_accesses));
        if summary.skipped_accesses == 0 || summary.accesses == 0 {
            return Estimate::exact(counts);
        }
        if self.windows.all_measured() < summary.accesses / 4 {
            // Another tracer's windows are too short to warm up in, so nothing is certain.
            let scaled = Counts(
                counts.0.map(|count| (count as f64 * all as f64 / summary.accesses as f64) as u64),
            );
            return Estimate { counts: scaled, errors: Some(scaled) };
        }
        let Estimate { counts, errors } = self.windows.finish(all);
        let mut errors = errors.unwrap_or_default();
        for (counter, Doubts { too_many, too_few }) in self.hierarchy.doubts() {
            let stale = too_many.max(SHARE_OF_FALSE_HITS * too_few);
            errors[counter] = errors[counter].saturating_add(stale as u64);
        }
        for (error, count) in errors.0.iter_mut().zip(counts.0) {
            *error = error.saturating_add((SAMPLING_BIAS * count as f64) as u64);
        }
        for (counter, share) in LEAST_ERRORS {
            errors[counter] = errors[counter].max((share * counts[counter] as f64) as u64);
        }
        Estimate { counts, errors: Some(errors) }
    }
}
