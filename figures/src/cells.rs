//! Samples as the tables show them. The statistics are those of `heapsmith bench`.

use heapsmith_bench::Estimate;

pub const MIB: f64 = 1024.0 * 1024.0;

/// The geometric mean of one sample or more.
pub fn mean(samples: &[f64]) -> f64 {
    Estimate::of(samples).map_or(samples[0], |estimate| estimate.mean)
}

/// Of samples that are paired by round.
pub fn ratio(ours: &[f64], theirs: &[f64], digits: usize) -> String {
    match Estimate::of_ratios(ours, theirs) {
        Some(estimate) => with_interval(estimate, digits),
        None => format!("{:.digits$}", ours[0] / theirs[0]),
    }
}

pub fn with_interval(Estimate { mean, low, high, .. }: Estimate, digits: usize) -> String {
    format!("{mean:.digits$} ({low:.digits$} to {high:.digits$})")
}

/// The value that this share of them lies below.
pub fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get((share * sorted.len() as f64) as usize).copied().unwrap_or(f64::NAN)
}
