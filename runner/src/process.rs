//! Child processes.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpgid, getpgrp, setsid};
use procfs::process::{Process, Stat, all_processes};

use crate::Interrupts;
use crate::listening::is_listening;

/// How often a child is looked at.
pub const POLL: Duration = Duration::from_millis(5);
/// For a QEMU that is given up on to restore the terminal.
const GRACE: Duration = Duration::from_secs(1);
/// Between SIGTERM and SIGKILL, for removing sockets and lock files.
pub(crate) const TIME_TO_TIDY: Duration = Duration::from_secs(2);
const TIME_TO_WITNESS: Duration = Duration::from_millis(100);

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

pub(crate) fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().with_context(|| format!("cannot run `{}`", command.get_program().display()))
}

/// Runs a program in the caller's process group, so that it keeps the terminal.
pub fn run_in_foreground(command: &mut Command, interrupts: &mut Interrupts) -> Result<ExitStatus> {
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

/// Each process that has not ended.
pub(crate) fn living() -> impl Iterator<Item = (Process, Stat)> {
    let everyone = all_processes().into_iter().flatten().flatten();
    // A process whose main thread has ended is a zombie too, while its others run on.
    (everyone.filter_map(|process| process.stat().ok().map(|stat| (process, stat))))
        .filter(|(_, stat)| stat.state != 'Z' || stat.num_threads > 1)
}

/// The processes of a session that have not ended.
pub fn session_members(session: i32) -> impl Iterator<Item = Process> {
    living().filter(move |(_, stat)| stat.session == session).map(|(process, _)| process)
}

/// A child and all that it starts, as a session: `timeout` and shells make process groups of
/// their own. Whatever is left of them is killed on drop.
pub struct Group {
    leader: Child,
}

impl Group {
    /// It has no controlling terminal.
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
    pub fn members(&self) -> impl Iterator<Item = Process> {
        session_members(self.leader.id() as i32)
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
            let has_grace = interrupts.is_giving_up() && start.elapsed() < GRACE;
            if status.is_some()
                || start.elapsed() >= patience
                || (!has_grace && interrupts.take().is_some())
            {
                return Ok(status);
            }
            std::thread::sleep(POLL);
        }
    }

    /// Gives it SIGTERM and a moment to end, before it is killed.
    pub fn dismiss(mut self, interrupts: &mut Interrupts) -> io::Result<()> {
        self.signal(Signal::SIGTERM);
        self.wait(TIME_TO_TIDY, interrupts).map(drop)
    }

    /// Whether any member accepts clients.
    pub fn is_listening(&self) -> bool {
        self.members().any(|member| is_listening(&member))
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
