//! A bar on the terminal for long steps.

use std::time::Duration;

use anyhow::Result;
use heapsmith_simulator::Progress;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const STEPS: u64 = 1000;

pub fn with_progress<T>(work: impl FnOnce(Progress) -> Result<T>) -> Result<T> {
    let style = ProgressStyle::with_template("{msg:10} {bar:40} {percent}%")?;
    let bar = ProgressBar::new(STEPS).with_style(style).with_finish(ProgressFinish::AndClear);
    work(&|pass, done| {
        bar.set_message(pass);
        bar.set_position((done * STEPS as f64) as u64);
    })
}

/// For work that cannot tell how far it is.
pub fn with_spinner<T>(step: &'static str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let style = ProgressStyle::with_template("{msg:10} {spinner} {elapsed}")?;
    let spinner = ProgressBar::new_spinner().with_style(style).with_message(step);
    let spinner = spinner.with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(250));
    work()
}
