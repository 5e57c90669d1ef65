//! Finds the processes that descend from this one, daemons included.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::prctl::set_child_subreaper;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{Pid, getpid, getsid};
use procfs::process::{Process, Stat, all_processes};

use crate::POLL;

fn everyone() -> Vec<Stat> {
    all_processes().into_iter().flatten().filter_map(|process| process.ok()?.stat().ok()).collect()
}

/// A process whose main thread has ended is a zombie too, while its others run on.
pub(crate) fn is_alive(process: &Stat) -> bool {
    process.state != 'Z' || process.num_threads > 1
}

fn is_child(process: &Stat) -> bool {
    process.ppid == getpid().as_raw()
}

pub(crate) fn is_in_another_session(process: &Stat) -> bool {
    getsid(None) != Ok(Pid::from_raw(process.session))
}

/// Those of `processes` that are roots, or descend from one.
pub(crate) fn trees(processes: Vec<Stat>, is_root: impl Fn(&Stat) -> bool) -> Vec<Stat> {
    let (mut found, others): (Vec<Stat>, Vec<Stat>) = processes.into_iter().partition(is_root);
    let mut children: HashMap<i32, Vec<Stat>> = HashMap::new();
    others.into_iter().for_each(|other| children.entry(other.ppid).or_default().push(other));
    let mut next = 0;
    while let Some(parent) = found.get(next).map(|process| process.pid) {
        found.extend(children.remove(&parent).unwrap_or_default());
        next += 1;
    }
    found
}

/// The processes below `ancestor` that have not ended.
pub fn descendants_of(ancestor: i32) -> impl Iterator<Item = Process> {
    let found = trees(everyone(), |process| process.ppid == ancestor);
    found.into_iter().filter(is_alive).filter_map(|process| Process::new(process.pid).ok())
}

/// The status of a child that has ended, which is then gone.
pub(crate) fn reap(child: i32) -> Option<ExitStatus> {
    let mut status = 0;
    // SAFETY: the pointer is to a live integer. nix's wrapper fails on a real-time signal.
    let found = unsafe { libc::waitpid(child, &mut status, libc::WNOHANG) };
    (found == child).then(|| ExitStatus::from_raw(status))
}

fn peek() -> nix::Result<WaitStatus> {
    waitid(Id::All, WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT)
}

/// Much quicker than a look at every process.
pub(crate) fn has_child_to_reap() -> bool {
    !matches!(peek(), Ok(WaitStatus::StillAlive) | Err(Errno::ECHILD))
}

/// The roots and their descendants that have not ended. Children among them that have are reaped,
/// and `reaped` hears of each.
///
/// A look at /proc can miss a process that starts meanwhile. But its line of ancestors ends in a
/// child of this process, which stays listed until it is reaped, so an empty answer is certain.
pub(crate) fn living(
    is_root: impl Fn(&Stat) -> bool,
    mut reaped: impl FnMut(i32, ExitStatus),
) -> Vec<Stat> {
    loop {
        let (alive, ended): (Vec<Stat>, Vec<Stat>) =
            trees(everyone(), &is_root).into_iter().partition(is_alive);
        let mut is_certain = true;
        for child in ended.iter().filter(|process| is_child(process)) {
            is_certain = false;
            reap(child.pid).into_iter().for_each(|status| reaped(child.pid, status));
        }
        if is_certain || !alive.is_empty() {
            return alive;
        }
    }
}

/// Returns how many it reached. With no signal it only counts those that it could.
pub(crate) fn send(signal: impl Into<Option<Signal>> + Copy, processes: &[Stat]) -> usize {
    processes.iter().filter(|process| kill(Pid::from_raw(process.pid), signal).is_ok()).count()
}

/// Gives the processes that `find` returns SIGTERM, and kills those that are left once `patience`
/// runs out or `is_urgent`.
pub(crate) fn terminate(
    mut find: impl FnMut() -> Vec<Stat>,
    patience: Duration,
    mut is_urgent: impl FnMut() -> bool,
) {
    let (start, mut left) = (Instant::now(), send(Signal::SIGTERM, &find()));
    while left > 0 && start.elapsed() < patience && !is_urgent() {
        std::thread::sleep(POLL);
        left = send(None, &find());
    }
    // Repeated, since a process may fork just before it is killed.
    while left > 0 {
        left = send(Signal::SIGKILL, &find());
        std::thread::sleep(POLL);
    }
}

/// The children that this process gets from now on. A process whose parent ends, as a daemon's
/// does, becomes one of them.
pub(crate) struct NewChildren {
    /// A shell makes the filter in `> >(jq)` a child of the process that it then becomes.
    earlier: HashSet<i32>,
}

impl NewChildren {
    pub fn adopt() -> io::Result<Self> {
        set_child_subreaper(true)?;
        let candidates = if peek() == Err(Errno::ECHILD) { Vec::new() } else { everyone() };
        Ok(Self { earlier: candidates.into_iter().filter(is_child).map(|it| it.pid).collect() })
    }

    pub fn include(&self, process: &Stat) -> bool {
        is_child(process) && !self.earlier.contains(&process.pid)
    }

    /// With their descendants. See [`living`].
    pub fn living(&self, reaped: impl FnMut(i32, ExitStatus)) -> Vec<Stat> {
        if peek() == Err(Errno::ECHILD) {
            return Vec::new();
        }
        living(|process| self.include(process), reaped)
    }
}
