//! Running commands and summarising samples.

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use heapsmith_bench::Estimate;

pub const HEAPSMITH: &str = env!("CARGO_BIN_EXE_heapsmith");
pub const MIB: f64 = 1024.0 * 1024.0;

pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

pub struct Run {
    pub seconds: f64,
    pub resident_mib: f64,
    pub output: String,
}

/// Runs what `describe` adds to an `env` command. GNU time reports the memory, since a child's
/// own count starts from its parent's.
pub fn measure(describe: impl FnOnce(&mut Command) -> &mut Command) -> Result<Run> {
    let report = tempfile::NamedTempFile::new()?;
    let mut command = Command::new("time");
    describe(command.args(["--format=%M", "--output"]).arg(report.path()).arg("env"));
    let start = Instant::now();
    let output = output_of(&mut command)?;
    let seconds = start.elapsed().as_secs_f64();
    Ok(Run {
        seconds,
        resident_mib: std::fs::read_to_string(&report)?.trim().parse::<f64>()? / 1024.0,
        output,
    })
}

fn sorted(samples: &[f64]) -> Vec<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

pub fn median(samples: &[f64]) -> f64 {
    sorted(samples)[samples.len() / 2]
}

pub fn geometric_mean(samples: &[f64]) -> f64 {
    Estimate::of(samples).map_or(samples[0], |estimate| estimate.mean)
}

/// The ratio of each pair of samples.
pub fn paired(ours: &[f64], theirs: &[f64]) -> Vec<f64> {
    ours.iter().zip(theirs).map(|(ours, theirs)| ours / theirs).collect()
}

/// The geometric mean of the ratios of paired samples, with its 95 % confidence interval.
pub fn ratio_with_interval(ours: &[f64], theirs: &[f64]) -> Result<String> {
    let Estimate { mean, low, high, .. } =
        Estimate::of(&paired(ours, theirs)).context("too few rounds")?;
    Ok(format!("{mean:.3} ({low:.3} to {high:.3})"))
}

/// The median and range of the ratios of paired samples.
pub fn ratios(ours: &[f64], theirs: &[f64], digits: usize) -> String {
    let ratios = sorted(&paired(ours, theirs));
    format!(
        "{:.digits$} ({:.digits$} to {:.digits$})",
        median(&ratios),
        ratios[0],
        ratios[ratios.len() - 1]
    )
}

/// For each candidate, a sample from each round. Each round starts with another one.
pub fn interleave<C, T>(
    rounds: usize,
    candidates: &[C],
    mut run: impl FnMut(&C) -> Result<T>,
) -> Result<Vec<Vec<T>>> {
    let mut samples: Vec<Vec<T>> = candidates.iter().map(|_| Vec::new()).collect();
    for round in 0..rounds {
        for index in (0..candidates.len()).map(|turn| (turn + round) % candidates.len()) {
            samples[index].push(run(&candidates[index])?);
        }
    }
    Ok(samples)
}
