//! Runs a program that keeps the terminal.

use std::collections::HashSet;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpgid, getpgrp};
use procfs::process::Stat;

use crate::family::{
    NewChildren, has_child_to_reap, is_in_another_session, reap, terminate, trees,
};
use crate::listening::is_listening;
use crate::process::spawn;
use crate::{Ending, Interrupts, POLL};

const TIME_TO_WITNESS: Duration = Duration::from_millis(100);
/// Ctrl-C ends a wrapper at once, while the program behind it may still be shutting down.
const GRACE_AFTER_INTERRUPT: Duration = Duration::from_secs(3);
/// A daemon leaves its session and opens its socket only after its parent has ended.
const TIME_TO_SETTLE: Duration = Duration::from_secs(2);
/// Processes that sleep at so many looks in a row have settled.
const QUIET_LOOKS: u32 = 10;
const TIME_TO_SHUT_DOWN: Duration = Duration::from_secs(10);

/// A signal does not say whether it was sent to the whole process group, as by a terminal or
/// `timeout`. This idle member of the group ends if it was.
struct Witness(Option<Child>);

impl Witness {
    fn start() -> Self {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "trap exit QUIT; read -r never"]).env_clear();
        Self(shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok())
    }

    /// Waiting fails if it has been reaped with the orphans.
    fn has_ended(&mut self) -> bool {
        self.0.as_mut().is_some_and(|shell| !matches!(shell.try_wait(), Ok(None)))
    }
}

impl Drop for Witness {
    /// Waiting closes its input.
    fn drop(&mut self) {
        let _ = self.0.as_mut().map(Child::wait);
    }
}

/// Runs a program in the caller's process group, and then stops any daemon that it has left. A plain
/// background job runs on, as it would under a shell, unless the user has interrupted.
pub fn run_in_foreground(command: &mut Command, interrupts: &mut Interrupts) -> Result<Ending> {
    let children = NewChildren::adopt()?;
    let mut witness = Witness::start();
    let id = Pid::from_raw(spawn(command)?.id() as i32);
    let status = loop {
        let mut status = reap(id.as_raw());
        if status.is_none() && has_child_to_reap() {
            children.living(|child, its| status = status.or((child == id.as_raw()).then_some(its)));
        }
        if let Some(status) = status {
            break status;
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
    };
    drop(witness);

    let left = || children.living(|_, _| ());
    let trouble = stop_daemons(left, interrupts);
    if interrupts.any_arrived() {
        let start = Instant::now();
        while start.elapsed() < GRACE_AFTER_INTERRUPT && !left().is_empty() {
            std::thread::sleep(POLL);
        }
        terminate(left, TIME_TO_SHUT_DOWN, || interrupts.take().is_some());
    }
    Ok(Ending { status, trouble })
}

/// Those that have left the session or accept clients. Returns what to tell the user.
fn stop_daemons(left: impl Fn() -> Vec<Stat>, interrupts: &mut Interrupts) -> Option<String> {
    let (start, mut quiet_looks) = (Instant::now(), 0);
    while quiet_looks < QUIET_LOOKS && start.elapsed() < TIME_TO_SETTLE {
        let processes = left();
        if processes.is_empty() || interrupts.any_arrived() {
            return None;
        }
        let is_busy = processes.iter().any(|process| matches!(process.state, 'R' | 'D'));
        quiet_looks = if is_busy { 0 } else { quiet_looks + 1 };
        std::thread::sleep(POLL);
    }
    let daemons = trees(left(), |it| is_in_another_session(it) || is_listening(it.pid));
    let known: HashSet<i32> = daemons.iter().map(|daemon| daemon.pid).collect();
    let name = &daemons.first()?.comm;
    terminate(
        || trees(left(), |it| is_in_another_session(it) || known.contains(&it.pid)),
        TIME_TO_SHUT_DOWN,
        || interrupts.take().is_some(),
    );
    Some(format!("stopped `{name}`, which the command left as a daemon; a server needs --drive"))
}
