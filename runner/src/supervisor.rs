//! Splits this process into a worker and its supervisor, so that nothing that the worker starts
//! outlives it.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::prctl::{set_child_subreaper, set_pdeathsig};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, kill, raise, signal};
use nix::unistd::{ForkResult, Pid, fork, getpid, getppid};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::POLL;
use crate::family::{NewChildren, has_child_to_reap, reap, terminate};
use crate::interrupts::requests_to_stop;
use crate::process::TIME_TO_TIDY;

/// Tells the worker to stop. SIGTERM may be ignored, and must stay so for its programs to inherit.
const STOP: Signal = Signal::SIGUSR2;
/// For the worker to finish putting its files in place.
const TIME_TO_FINISH: Duration = Duration::from_secs(60);

/// While this lives, requests to stop wait, so that what is made meanwhile can be cleared up.
pub struct Supervision {
    requests: SigSet,
    earlier_mask: SigSet,
}

/// One of the two processes.
pub enum Role {
    /// It does the work.
    Worker(Worker),
    /// The worker and all that it started have ended. After a request to stop, the status is that of
    /// dying from it.
    Supervisor(ExitStatus),
}

impl Supervision {
    /// Holds the signals back.
    pub fn begin() -> Result<Self> {
        let requests: SigSet = requests_to_stop().collect();
        let held = requests | Signal::SIGCHLD | STOP;
        Ok(Self { requests, earlier_mask: held.thread_swap_mask(SigmaskHow::SIG_BLOCK)? })
    }

    /// Returns in both processes.
    ///
    /// # Safety
    /// The process must have only one thread.
    pub unsafe fn split(&self) -> Result<Role> {
        let (children, supervisor) = (NewChildren::adopt()?, getpid());
        // SAFETY: the default is no handler. If SIGCHLD were ignored, the worker's status would be lost.
        unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        // SAFETY: with only one thread, no lock can be held in the child.
        let ForkResult::Parent { child: worker } = (unsafe { fork() })? else {
            return Ok(Role::Worker(Worker { supervisor, requests: self.requests }));
        };
        let status = self.await_end(worker, &children)?;
        terminate(|| children.living(|_, _| ()), TIME_TO_TIDY, || false);
        set_child_subreaper(false)?;
        Ok(Role::Supervisor(status))
    }

    fn await_end(&self, worker: Pid, children: &NewChildren) -> Result<ExitStatus> {
        let request = loop {
            match (self.requests | Signal::SIGCHLD).wait()? {
                Signal::SIGCHLD => {}
                request => break request,
            }
            let mut status = reap(worker.as_raw());
            if status.is_none() && has_child_to_reap() {
                children
                    .living(|id, its| status = status.or((id == worker.as_raw()).then_some(its)));
            }
            if let Some(status) = status {
                return Ok(status);
            }
        };
        // The worker goes first, so that it starts nothing new and reports none of the others' endings.
        [STOP, Signal::SIGCONT].into_iter().try_for_each(|signal| kill(worker, signal))?;
        let start = Instant::now();
        while reap(worker.as_raw()).is_none() && start.elapsed() < TIME_TO_FINISH {
            std::thread::sleep(POLL);
        }
        Ok(ExitStatus::from_raw(request as i32))
    }
}

impl Drop for Supervision {
    fn drop(&mut self) {
        let _ = self.earlier_mask.thread_set_mask();
    }
}

/// The process that does the work.
pub struct Worker {
    supervisor: Pid,
    requests: SigSet,
}

impl Worker {
    /// Does the `work`. After a request to stop, another thread calls `tidy` and ends the process,
    /// and this never returns. If the supervisor has been killed, that thread also kills all
    /// descendants and calls `tidy_alone`.
    pub fn run<T>(
        self,
        supervision: Supervision,
        work: impl FnOnce() -> Result<T>,
        tidy: fn(),
        tidy_alone: impl FnOnce() + Send + 'static,
    ) -> Result<T> {
        let (children, is_stopping) = (NewChildren::adopt()?, Arc::new(AtomicBool::new(false)));
        let numbers: Vec<i32> = (self.requests | STOP).iter().map(|it| it as i32).collect();
        for &number in &numbers {
            signal_hook::flag::register(number, is_stopping.clone())?;
        }
        let mut signals = Signals::new(numbers)?;
        set_pdeathsig(STOP)?;
        if getppid() != self.supervisor {
            raise(STOP)?;
        }
        drop(supervision);
        std::thread::Builder::new().spawn(move || {
            let request = signals.forever().next().unwrap_or(libc::SIGTERM);
            tidy();
            if getppid() != self.supervisor {
                terminate(|| children.living(|_, _| ()), Duration::ZERO, || true);
                tidy_alone();
            }
            // SIGQUIT would dump core.
            let _ = emulate_default_handler(match request {
                libc::SIGQUIT => libc::SIGTERM,
                other => other,
            });
        })?;
        let outcome = work();
        // An error may only be that Ctrl-C has reached a child too.
        while is_stopping.load(Ordering::Acquire) {
            std::thread::park();
        }
        outcome
    }
}
