//! The signals that must reach a child, or end it, before they end this process.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::Signal;
use signal_hook::iterator::Signals;

/// One that is ignored, as under nohup, must stay so for the program to inherit that.
fn is_heeded(signal: Signal) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and without a new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as i32, std::ptr::null(), &mut action);
        action.sa_sigaction != libc::SIG_IGN
    }
}

pub(crate) fn requests_to_stop() -> impl Iterator<Item = Signal> {
    let all = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];
    all.into_iter().filter(|&signal| is_heeded(signal))
}

/// Requests to stop, caught for as long as this value lives.
pub struct Interrupts {
    signals: Signals,
    any_arrived: bool,
    giving_up: Arc<AtomicBool>,
}

impl Interrupts {
    /// Their default actions are not restored afterwards.
    pub fn catch() -> io::Result<Self> {
        if is_heeded(Signal::SIGXFSZ) {
            // A trace that reaches the file size limit then fails as on a full disk.
            signal_hook::flag::register(libc::SIGXFSZ, Arc::default())?;
        }
        let signals = Signals::new(requests_to_stop().map(|signal| signal as i32))?;
        Ok(Self { signals, any_arrived: false, giving_up: Arc::default() })
    }

    /// Once another thread has set this, a SIGTERM is always pending.
    pub fn giving_up(&self) -> Arc<AtomicBool> {
        self.giving_up.clone()
    }

    pub(crate) fn is_giving_up(&self) -> bool {
        self.giving_up.load(Ordering::Acquire)
    }

    /// Whether there has been one so far.
    pub fn any_arrived(&mut self) -> bool {
        self.take().is_some() || self.any_arrived
    }

    /// The next that is pending.
    pub fn take(&mut self) -> Option<Signal> {
        if self.is_giving_up() {
            return Some(Signal::SIGTERM);
        }
        let number = self.signals.pending().next()?;
        self.any_arrived = true;
        Signal::try_from(number).ok()
    }
}
