//! Whether the intervals from sampled traces hold the full traces' counts.

use anyhow::Result;
use serde_json::Value;

use crate::cells::quantile;
use crate::commands::figure;

const COUNTS: [&str; 5] = ["l1d_misses", "l2_misses", "llc_misses", "dtlb_misses", "page_walks"];

/// For each count and case: its error and half its interval, in per cent of the sampled figure.
#[derive(Default)]
pub struct Coverage([Vec<(f64, f64)>; COUNTS.len()]);

impl Coverage {
    /// Takes the results of `compare` for the same allocators on both traces.
    pub fn add(&mut self, all: &[Value], sampled: &[Value]) -> Result<()> {
        for (all, sampled) in all.iter().zip(sampled) {
            for (cases, count) in self.0.iter_mut().zip(COUNTS) {
                let estimate = figure(sampled, count)?;
                let error = (estimate - figure(all, count)?).abs();
                let percent = |part: f64| 100.0 * part / estimate.max(1.0);
                cases.push((percent(error), percent(figure(&sampled["sampling_error"], count)?)));
            }
        }
        Ok(())
    }

    pub fn report(&self) {
        println!(
            "| count | within the interval | median ± | median error | nine in ten within |\n|---|---|---|---|---|"
        );
        for (cases, count) in self.0.iter().zip(COUNTS) {
            let held = cases.iter().filter(|(error, allowed)| error <= allowed).count();
            let (errors, widths): (Vec<f64>, Vec<f64>) = cases.iter().copied().unzip();
            println!(
                "| {count} | {held} of {} | {:.0} % | {:.0} % | {:.0} % |",
                cases.len(),
                quantile(&widths, 0.5),
                quantile(&errors, 0.5),
                quantile(&errors, 0.9)
            );
        }
        println!();
    }
}
