//! A bar or a spinner on the terminal, for long steps.

use std::cell::{Cell, RefCell};
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::Result;
use heapsmith_simulator::Progress;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const STEPS: u64 = 1000;
const BETWEEN_LINES: Duration = Duration::from_secs(5);

/// Shows one of the two at a time, and clears it when dropped.
#[derive(Default)]
pub struct Indicator {
    shown: RefCell<Option<ProgressBar>>,
    /// The pass and the time of the latest line, if there is no terminal and lines stand in for the bar.
    latest_line: Cell<Option<(&'static str, Instant)>>,
}

fn styled(bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}

impl Indicator {
    /// For work that takes minutes, whose log should show that it moves.
    pub fn also_for_logs() -> Self {
        let latest_line = (!std::io::stderr().is_terminal()).then(|| ("", Instant::now()));
        Self { latest_line: latest_line.into(), ..Self::default() }
    }

    fn log(&self, pass: &'static str, line: impl FnOnce() -> String) {
        if self
            .latest_line
            .get()
            .is_some_and(|(latest, at)| latest != pass || at.elapsed() > BETWEEN_LINES)
        {
            super::tell(&line());
            self.latest_line.set(Some((pass, Instant::now())));
        }
    }

    pub fn advance(&self, pass: &'static str, done: f64) {
        self.log(pass, || format!("    {pass}, {:.0} %", 100.0 * done));
        let mut shown = self.shown.borrow_mut();
        shown.take_if(|spinner| spinner.length().is_none());
        let new = || styled(ProgressBar::new(STEPS), "{msg:10} {bar:40} {percent}%");
        let bar = shown.get_or_insert_with(new);
        bar.set_message(pass);
        bar.set_position((done * STEPS as f64) as u64);
    }

    /// For work that cannot tell how far it is.
    pub fn spin(&self, work: &'static str) {
        self.log(work, || format!("    {work}"));
        self.shown.take();
        let spinner = styled(ProgressBar::new_spinner(), "{msg:10} {spinner} {elapsed}");
        spinner.set_message(work);
        spinner.enable_steady_tick(Duration::from_millis(250));
        self.shown.replace(Some(spinner));
    }

    /// Clears the line for a message.
    pub fn tell(&self, message: &str) {
        self.shown.take();
        super::tell(message);
    }

    pub fn warn(&self, message: &str) {
        self.shown.take();
        super::warn(message);
    }
}

pub fn with_progress<T>(work: impl FnOnce(Progress) -> Result<T>) -> Result<T> {
    let indicator = Indicator::default();
    work(&|pass, done| indicator.advance(pass, done))
}
