//! Watches over a worker process, so that nothing that it started outlives it.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::Instant;

use anyhow::Result;
use nix::sys::prctl::set_child_subreaper;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpid, getppid};

use crate::process::{TIME_TO_TIDY, living, spawn};
use crate::{Interrupts, POLL};

/// Runs `worker` until it ends or a signal asks this process to stop, and then ends all that it
/// started, daemons included. After such a signal, the status is that of dying from it.
pub fn supervise(worker: &mut Command) -> Result<ExitStatus> {
    set_child_subreaper(true)?;
    let mut interrupts = Interrupts::catch()?;
    // A shell makes the filter in `> >(jq)` a child of the process that it then becomes.
    let inherited = descendants(&[]);
    let worker = Pid::from_raw(spawn(worker)?.id() as i32);
    let status = loop {
        let ending = reap(worker);
        match (interrupts.take(), ending) {
            (Some(signal), _) => break ExitStatus::from_raw(signal as i32),
            (None, Some(status)) => break status,
            (None, None) => std::thread::sleep(4 * POLL),
        }
    };
    // The worker goes first, so that it starts nothing new and reports none of the others' endings.
    let own = || descendants(&inherited);
    send(Some(Signal::SIGKILL), own().into_iter().filter(|&process| process == worker));
    send(Some(Signal::SIGTERM), own());
    let start = Instant::now();
    while send((start.elapsed() > TIME_TO_TIDY).then_some(Signal::SIGKILL), own()) > 0 {
        std::thread::sleep(POLL);
    }
    reap(worker);
    Ok(status)
}

/// For the worker: if its supervisor is killed, it kills its own descendants and exits.
pub fn end_with_supervisor() {
    let supervisor = getppid();
    std::thread::spawn(move || {
        while getppid() == supervisor {
            std::thread::sleep(40 * POLL);
        }
        while send(Some(Signal::SIGKILL), descendants(&[])) > 0 {}
        std::process::exit(1);
    });
}

/// Collects every child that has ended, adopted ones too. Returns the worker's status if it is one.
fn reap(worker: Pid) -> Option<ExitStatus> {
    let next = || waitpid(None, Some(WaitPidFlag::WNOHANG)).ok().filter(|it| it.pid().is_some());
    std::iter::from_fn(next).fold(None, |found, ending| match ending {
        WaitStatus::Exited(id, code) if id == worker => Some(ExitStatus::from_raw(code << 8)),
        WaitStatus::Signaled(id, signal, _) if id == worker => {
            Some(ExitStatus::from_raw(signal as i32))
        }
        _ => found,
    })
}

/// Returns how many it reached. With no signal it only counts them.
fn send(signal: Option<Signal>, processes: impl IntoIterator<Item = Pid>) -> usize {
    processes.into_iter().filter(|&process| kill(process, signal).is_ok()).count()
}

/// Without the `spared` and theirs.
fn descendants(spared: &[Pid]) -> Vec<Pid> {
    let everyone = living().map(|(_, stat)| [stat.pid, stat.ppid].map(Pid::from_raw));
    let everyone: Vec<[Pid; 2]> =
        everyone.filter(|[process, _]| !spared.contains(process)).collect();
    let (mut family, mut next) = (vec![getpid()], 0);
    while let Some(&parent) = family.get(next) {
        family.extend(everyone.iter().filter(|[_, its]| *its == parent).map(|[child, _]| child));
        next += 1;
    }
    family.split_off(1)
}
