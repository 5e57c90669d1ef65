//! A child process with all that it starts.

use std::collections::HashSet;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, setsid};
use procfs::process::{Process, Stat};

use crate::Interrupts;
use crate::family::{
    NewChildren, has_child_to_reap, is_alive, is_in_another_session, living, reap, send,
};
use crate::listening::is_listening;

/// How often a child is looked at.
pub const POLL: Duration = Duration::from_millis(5);
/// For a QEMU that is given up on to restore the terminal.
const GRACE: Duration = Duration::from_secs(1);
/// Between SIGTERM and SIGKILL, for removing sockets and lock files.
pub(crate) const TIME_TO_TIDY: Duration = Duration::from_secs(2);

pub(crate) fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().with_context(|| format!("cannot run `{}`", command.get_program().display()))
}

/// Shells and Java report a signal as an exit code.
pub(crate) fn is_terminated(status: ExitStatus) -> bool {
    status.signal() == Some(libc::SIGTERM) || status.code() == Some(128 + libc::SIGTERM)
}

/// Those of the groups that exist.
fn sessions() -> MutexGuard<'static, Vec<i32>> {
    static SESSIONS: Mutex<Vec<i32>> = Mutex::new(Vec::new());
    SESSIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A child and all that it starts, as a session: `timeout` and shells make process groups of
/// their own. Whatever is left of them is killed on drop.
///
/// Nothing shows where a daemon came from, so all daemons belong to the group that was started
/// while there was no other, such as a server before its client.
pub struct Group {
    leader: i32,
    status: Option<ExitStatus>,
    /// Only the group that takes the daemons has these.
    orphans: Option<NewChildren>,
    /// The leader ended well and unasked, so any members that are left carry on its work.
    has_handed_over: bool,
    /// How the worst of those ended.
    heirs_status: Option<ExitStatus>,
    /// One of them, which spares a look at every process while it lives.
    heir: Option<Process>,
    /// The sessions that have had SIGTERM.
    asked_to_stop: HashSet<i32>,
}

impl Group {
    /// It has no controlling terminal.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        // SAFETY: setsid is async-signal-safe, and the closure neither allocates nor locks.
        unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
        let mut sessions = sessions();
        let orphans = sessions.is_empty().then(NewChildren::adopt).transpose()?;
        let leader = spawn(command)?.id() as i32;
        sessions.push(leader);
        Ok(Self {
            leader,
            status: None,
            orphans,
            has_handed_over: false,
            heirs_status: None,
            heir: None,
            asked_to_stop: HashSet::new(),
        })
    }

    /// The leader's status, once it has ended.
    pub fn status(&mut self) -> io::Result<Option<ExitStatus>> {
        self.reap_leader();
        // A script may be waiting for a daemon's process id to go.
        if has_child_to_reap() {
            self.members();
        }
        Ok(self.status)
    }

    /// As [`status`](Self::status), but a leader that leaves a daemon has not ended until that has.
    pub(crate) fn server_status(&mut self) -> io::Result<Option<ExitStatus>> {
        self.status()?;
        let has_heir = self.heir.as_ref().is_some_and(|it| it.stat().is_ok_and(|it| is_alive(&it)));
        if self.has_handed_over && !has_heir {
            let members = self.members();
            self.heir = members.iter().find_map(|member| Process::new(member.pid).ok());
            if members.is_empty() {
                return Ok(self.outcome());
            }
        }
        Ok(self.status.filter(|_| !self.has_handed_over))
    }

    fn outcome(&self) -> Option<ExitStatus> {
        self.heirs_status.or(self.status)
    }

    fn reap_leader(&mut self) {
        if self.status.is_none()
            && let Some(status) = reap(self.leader)
        {
            self.note_end(self.leader, status);
        }
    }

    fn note_end(&mut self, member: i32, status: ExitStatus) {
        if member == self.leader && self.status.is_none() {
            self.status = Some(status);
            self.has_handed_over =
                status.success() && self.orphans.is_some() && self.asked_to_stop.is_empty();
        } else if self.has_handed_over
            && !status.success()
            && self.heirs_status.is_none_or(is_terminated)
        {
            self.heirs_status = Some(status);
        }
    }

    /// The processes of the group that have not ended.
    fn members(&mut self) -> Vec<Stat> {
        self.reap_leader();
        let (sessions, mut ended) = (sessions(), Vec::new());
        let is_daemon = |process: &Stat| {
            self.orphans.as_ref().is_some_and(|orphans| orphans.include(process))
                && is_in_another_session(process)
                && !sessions.contains(&process.session)
        };
        let members = living(
            |process| process.session == self.leader || is_daemon(process),
            |member, status| ended.push((member, status)),
        );
        ended.into_iter().for_each(|(member, status)| self.note_end(member, status));
        members
    }

    /// Waits for every member to end, until `patience` runs out or the user interrupts.
    pub fn wait(
        &mut self,
        patience: Duration,
        interrupts: &mut Interrupts,
    ) -> io::Result<Option<ExitStatus>> {
        let start = Instant::now();
        loop {
            let mut members = self.members();
            let status = self.outcome().filter(|_| members.is_empty());
            let has_grace = interrupts.is_giving_up() && start.elapsed() < GRACE;
            if status.is_some()
                || start.elapsed() >= patience
                || (!has_grace && interrupts.take().is_some())
            {
                return Ok(status);
            }
            // A server that was just becoming a daemon has missed the request.
            if !self.asked_to_stop.is_empty() {
                members.retain(|member| !self.asked_to_stop.contains(&member.session));
                self.send(Signal::SIGTERM, &members);
            }
            std::thread::sleep(POLL);
        }
    }

    /// Gives it SIGTERM and a moment to end, before it is killed.
    pub fn dismiss(mut self, interrupts: &mut Interrupts) -> io::Result<()> {
        self.signal(Signal::SIGTERM);
        self.wait(TIME_TO_TIDY, interrupts).map(drop)
    }

    /// Stops or continues the leader's process group, which takes no look at every process.
    pub fn set_paused(&mut self, is_paused: bool) {
        let signal = if is_paused { Signal::SIGSTOP } else { Signal::SIGCONT };
        // Until the leader is reaped, no other group can have its number. It fails if all have ended.
        if self.status.is_none() {
            let _ = killpg(Pid::from_raw(self.leader), signal);
        }
    }

    /// Whether any member accepts clients.
    pub fn is_listening(&mut self) -> bool {
        self.members().iter().any(|member| is_listening(member.pid))
    }

    /// What its living members have used.
    pub fn cpu_time(&mut self) -> Duration {
        let ticks: u64 = self.members().iter().map(|member| member.utime + member.stime).sum();
        Duration::from_secs_f64(ticks as f64 / procfs::ticks_per_second() as f64)
    }

    /// Returns how many members the signal reached.
    pub fn signal(&mut self, signal: Signal) -> usize {
        let members = self.members();
        self.send(signal, &members)
    }

    fn send(&mut self, signal: Signal, members: &[Stat]) -> usize {
        if signal == Signal::SIGTERM {
            self.asked_to_stop.extend(members.iter().map(|member| member.session));
        }
        send(signal, members)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // Repeated, since a member may fork just before it is killed.
        while self.signal(Signal::SIGKILL) > 0 {
            std::thread::sleep(POLL);
        }
        sessions().retain(|&session| session != self.leader);
    }
}
