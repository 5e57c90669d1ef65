//! The signals that must reach a child, or end it, before they end this process.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

/// Requests to stop, caught for as long as this value lives.
pub struct Interrupts {
    signals: Signals,
    any_arrived: bool,
    giving_up: Arc<AtomicBool>,
}

impl Interrupts {
    /// Their default actions are not restored afterwards.
    pub fn catch() -> io::Result<Self> {
        // One that is ignored, as under nohup, must stay so for the program to inherit that.
        let ignored = procfs::process::Process::myself()
            .and_then(|me| me.status())
            .map_err(io::Error::other)?
            .sigign;
        let is_heeded = |signal: &i32| ignored >> (signal - 1) & 1 == 0;
        if is_heeded(&SIGXFSZ) {
            // A trace that reaches the file size limit then fails as on a full disk.
            signal_hook::flag::register(SIGXFSZ, Arc::default())?;
        }
        let signals =
            Signals::new([SIGINT, SIGTERM, SIGHUP, SIGQUIT].into_iter().filter(is_heeded))?;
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
