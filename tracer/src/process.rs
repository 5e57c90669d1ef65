//! Child processes, and the signals that must reach them instead of ending the recording.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpgid, getpgrp, setsid};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

pub(crate) const POLL: Duration = Duration::from_millis(5);
/// For a QEMU that is given up on to restore the terminal.
const GRACE: Duration = Duration::from_secs(1);
const TIME_TO_WITNESS: Duration = Duration::from_millis(100);

/// Requests to stop, caught for as long as this value lives.
pub(crate) struct Interrupts {
    signals: Signals,
    any_arrived: bool,
    giving_up: Arc<AtomicBool>,
}

impl Interrupts {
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

    pub fn any_arrived(&mut self) -> bool {
        self.take().is_some() || self.any_arrived
    }

    pub fn take(&mut self) -> Option<Signal> {
        if self.giving_up.load(Ordering::Acquire) {
            return Some(Signal::SIGTERM);
        }
        let number = self.signals.pending().next()?;
        self.any_arrived = true;
        Signal::try_from(number).ok()
    }
}

/// A signal does not say whether it was sent to the whole process group, as by a terminal or
/// `timeout`. This idle member of the group ends if it was.
struct Witness(Option<Child>);

impl Witness {
    fn start() -> Self {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "trap exit QUIT; read -r never"]).env_clear();
        Self(shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok())
    }

    fn has_ended(&mut self) -> bool {
        self.0.as_mut().is_some_and(|shell| matches!(shell.try_wait(), Ok(Some(_))))
    }
}

impl Drop for Witness {
    /// Waiting closes its input.
    fn drop(&mut self) {
        let _ = self.0.as_mut().map(Child::wait);
    }
}

fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().with_context(|| format!("cannot run `{}`", command.get_program().display()))
}

/// Runs a program in the caller's process group, so that it keeps the terminal.
pub(crate) fn run_in_foreground(
    command: &mut Command,
    interrupts: &mut Interrupts,
) -> Result<ExitStatus> {
    let mut witness = Witness::start();
    let mut child = spawn(command)?;
    let id = Pid::from_raw(child.id() as i32);
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        if let Some(signal) = interrupts.take() {
            std::thread::sleep(TIME_TO_WITNESS);
            // `timeout` signals heapsmith and then the group, which is one request.
            let others: Vec<Signal> =
                std::iter::from_fn(|| interrupts.take()).filter(|&other| other != signal).collect();
            if !(witness.has_ended() && getpgid(Some(id)) == Ok(getpgrp())) {
                [signal].into_iter().chain(others).try_for_each(|signal| kill(id, signal))?;
            }
            witness = Witness::start();
        }
        std::thread::sleep(POLL);
    }
}

/// A child and all that it starts, as a session: `timeout` and shells make process groups of
/// their own. Whatever is left of them is killed on drop.
pub(crate) struct Group {
    leader: Child,
}

impl Group {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        // SAFETY: setsid is async-signal-safe, and the closure neither allocates nor locks.
        unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
        Ok(Self { leader: spawn(command)? })
    }

    /// The leader's status, once it has ended.
    pub fn status(&mut self) -> io::Result<Option<ExitStatus>> {
        self.leader.try_wait()
    }

    /// The processes of the group that have not ended.
    pub fn members(&self) -> impl Iterator<Item = procfs::process::Process> {
        let id = self.leader.id() as i32;
        let everyone = procfs::process::all_processes().into_iter().flatten().flatten();
        everyone.filter(move |process| {
            // A process whose main thread has ended is a zombie too, while its others run on.
            process
                .stat()
                .is_ok_and(|stat| stat.session == id && (stat.state != 'Z' || stat.num_threads > 1))
        })
    }

    /// Waits for every member to end, until `patience` runs out or the user interrupts.
    pub fn wait(
        &mut self,
        patience: Duration,
        interrupts: &mut Interrupts,
    ) -> io::Result<Option<ExitStatus>> {
        let start = Instant::now();
        loop {
            let status = self.status()?.filter(|_| self.members().next().is_none());
            let has_grace = interrupts.giving_up.load(Ordering::Acquire) && start.elapsed() < GRACE;
            if status.is_some()
                || start.elapsed() >= patience
                || (!has_grace && interrupts.take().is_some())
            {
                return Ok(status);
            }
            std::thread::sleep(POLL);
        }
    }

    /// Returns how many members the signal reached.
    pub fn signal(&self, signal: Signal) -> usize {
        let members: Vec<Pid> = self.members().map(|member| Pid::from_raw(member.pid)).collect();
        members.into_iter().filter(|&member| kill(member, signal).is_ok()).count()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // Repeated, since a member may fork just before it is killed.
        while self.signal(Signal::SIGKILL) > 0 {
            std::thread::sleep(POLL);
        }
        let _ = self.leader.wait();
    }
}
