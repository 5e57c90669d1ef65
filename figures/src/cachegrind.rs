//! Cachegrind, with the first-level data cache of the `generic` machine.

use std::path::Path;

use anyhow::{Context, Result};

pub const CACHEGRIND: [&str; 5] = [
    "valgrind",
    "--tool=cachegrind",
    "--cache-sim=yes",
    "--D1=32768,8,64",
    "--log-file=cachegrind.log",
];
pub const L1D_MISSES: &str = "D1  misses:";

/// A total from the latest run in `folder`.
pub fn total(folder: &Path, label: &str) -> Result<f64> {
    let log = std::fs::read_to_string(folder.join("cachegrind.log"))?;
    let total = log.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(total.with_context(|| format!("no `{label}` in:\n{log}"))?.replace(',', "").parse()?)
}
