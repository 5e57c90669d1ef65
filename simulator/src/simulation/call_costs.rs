//! Adds up the simulated cycles of a model's calls.

use hdrhistogram::Histogram;
use heapsmith_models::CallKind;

use crate::results::latency_histogram;
use crate::{CallCost, Latency};

const SHORT_CYCLES: usize = 256;

#[derive(Clone, Copy, Default)]
struct Moments {
    count: u64,
    sum: f64,
    sum_of_squares: f64,
}

pub(super) struct CallCosts {
    /// How many calls took each small number of cycles. This is quicker than the histogram.
    short: [u64; SHORT_CYCLES],
    long: Histogram<u64>,
    /// By [`CallKind`].
    kinds: [Moments; 4],
}

impl CallCosts {
    pub fn new() -> Self {
        Self { short: [0; _], long: latency_histogram(), kinds: [Moments::default(); 4] }
    }

    pub fn add(&mut self, kind: CallKind, cycles: u64) {
        match self.short.get_mut(cycles as usize) {
            Some(count) => *count += 1,
            None => self.long.saturating_record(cycles),
        }
        let (moments, cycles) = (&mut self.kinds[kind as usize], cycles as f64);
        moments.count += 1;
        moments.sum += cycles;
        moments.sum_of_squares += cycles * cycles;
    }

    pub fn latency(&self, gigahertz: f64) -> Option<Latency> {
        let mut all = self.long.clone();
        for (cycles, &count) in (0..).zip(&self.short).filter(|(_, count)| **count > 0) {
            all.saturating_record_n(cycles, count);
        }
        let mean = self.kinds.iter().map(|kind| kind.sum).sum::<f64>() / all.len() as f64;
        (!all.is_empty()).then(|| Latency::new(mean / gigahertz, &all, gigahertz, None))
    }

    pub fn of(&self, kind: CallKind, gigahertz: f64) -> Option<CallCost> {
        let Moments { count, sum, sum_of_squares } = self.kinds[kind as usize];
        let mean = sum / count as f64;
        let variance = (sum_of_squares / count as f64 - mean * mean).max(0.0);
        (count > 0)
            .then(|| CallCost { mean: mean / gigahertz, deviation: variance.sqrt() / gigahertz })
    }
}
