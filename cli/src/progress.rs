//! A bar on the terminal for long steps.

use anyhow::Result;
use heapsmith_simulator::Progress;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const STEPS: u64 = 1000;

pub fn with_progress<T>(work: impl FnOnce(Progress) -> Result<T>) -> Result<T> {
    let style = ProgressStyle::with_template("{msg:9} {bar:40} {percent}%")?;
    let bar = ProgressBar::new(STEPS).with_style(style).with_finish(ProgressFinish::AndClear);
    work(&|pass, done| {
        bar.set_message(pass);
        bar.set_position((done * STEPS as f64) as u64);
    })
}
