//! A bar or a spinner on the terminal, for long steps.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::Result;
use heapsmith_simulator::Progress;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const STEPS: u64 = 1000;

/// Shows one of the two at a time, and clears it when dropped.
#[derive(Default)]
pub struct Indicator(RefCell<Option<ProgressBar>>);

fn styled(bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}

impl Indicator {
    pub fn advance(&self, pass: &'static str, done: f64) {
        let mut shown = self.0.borrow_mut();
        shown.take_if(|spinner| spinner.length().is_none());
        let new = || styled(ProgressBar::new(STEPS), "{msg:10} {bar:40} {percent}%");
        let bar = shown.get_or_insert_with(new);
        bar.set_message(pass);
        bar.set_position((done * STEPS as f64) as u64);
    }

    /// For work that cannot tell how far it is.
    pub fn spin(&self, work: &'static str) {
        self.0.take();
        let spinner = styled(ProgressBar::new_spinner(), "{msg:10} {spinner} {elapsed}");
        spinner.set_message(work);
        spinner.enable_steady_tick(Duration::from_millis(250));
        self.0.replace(Some(spinner));
    }

    /// Clears the line for a message.
    pub fn tell(&self, message: &str) {
        self.0.take();
        super::tell(message);
    }
}

pub fn with_progress<T>(work: impl FnOnce(Progress) -> Result<T>) -> Result<T> {
    let indicator = Indicator::default();
    work(&|pass, done| indicator.advance(pass, done))
}
