//! Which of a command's processes the user meant.

use std::path::{Path, PathBuf};

use heapsmith_trace::{Origin, Summary};

/// Programs whose job is to run another.
const WRAPPERS: &str = "ash bash busybox catatonit chroot chrt csh dash doas dumb-init env fish flock gosu ionice ksh \
    mksh nice nohup nsenter numactl prlimit runuser setarch setpriv setsid sh stdbuf su su-exec sudo taskset tcsh \
    time timeout tini unshare xargs zsh";
/// A process with this many times the calls of the named one did the work, as a server's worker,
/// a daemon or a compiler's back end does.
const FAR_BUSIER: u64 = 10;
/// A shell that makes this many calls is doing more than starting a program.
const BUSY_WRAPPER_CALLS: u64 = 50_000;
/// So is any other program that makes this many before it ends in `exec`.
const BUSY_PRELUDE_CALLS: u64 = 10_000;

/// One program in one process: `exec` starts another.
#[derive(Default)]
pub(crate) struct Process {
    pub origin: Origin,
    pub executable: PathBuf,
    /// The index of the one that started it or that it replaced.
    pub parent: Option<usize>,
    pub replaced: bool,
    /// It has the recorder linked in, and that has logged calls.
    pub reports: bool,
    pub summary: Summary,
    /// The command is a server.
    pub is_driven: bool,
    pub has_ended: bool,
    /// Those that its forked descendants made after it had ended.
    pub calls_of_heirs: u64,
}

impl Process {
    /// As the user knows it. The executable's own name is often another, behind a link.
    pub fn name(&self) -> &str {
        let first = self.origin.command.first().map_or("", String::as_str);
        first.rsplit('/').next().and_then(|name| name.split([' ', ':']).next()).unwrap_or_default()
    }

    fn is_known_wrapper(&self) -> bool {
        WRAPPERS
            .split(' ')
            .any(|name| self.executable.file_name() == Some(Path::new(name).as_os_str()))
    }

    /// Whether it forked a daemon to do its work. A server means its daemon, even a quiet one.
    fn became_a_daemon(&self) -> bool {
        self.calls_of_heirs * if self.is_driven { FAR_BUSIER } else { 1 } > self.summary.calls()
    }

    /// Whether it is there only to start something else.
    pub fn is_launcher(&self) -> bool {
        let calls = self.summary.calls();
        self.replaced && calls < BUSY_PRELUDE_CALLS
            || self.is_known_wrapper() && calls < BUSY_WRAPPER_CALLS
            || self.became_a_daemon()
    }
}

/// After each look at a process, which had made `calls_before` until then.
pub(crate) fn note_progress(
    processes: &mut [Process],
    mut index: usize,
    calls_before: u64,
    has_ended: bool,
) {
    processes[index].has_ended = has_ended;
    let new_calls = processes[index].summary.calls() - calls_before;
    while let Some(parent) = processes[index].parent.filter(|_| processes[index].origin.forked) {
        if processes[parent].has_ended {
            processes[parent].calls_of_heirs += new_calls;
        }
        index = parent;
    }
}

/// The busiest of the programs that the command names, looking through launchers, unless another
/// process is far busier.
pub(crate) fn meant(processes: &[Process]) -> Option<usize> {
    let calls = |index: &usize| processes[*index].summary.calls();
    let working = || (0..processes.len()).filter(|&index| !processes[index].is_launcher());
    let mut only_launchers_above: Vec<bool> = Vec::new();
    for process in processes {
        let clear = process
            .parent
            .is_none_or(|parent| only_launchers_above[parent] && processes[parent].is_launcher());
        only_launchers_above.push(clear);
    }
    let named = working().filter(|&index| only_launchers_above[index]).max_by_key(calls);
    match (named, working().max_by_key(calls)) {
        (Some(named), Some(busiest)) if calls(&busiest) <= FAR_BUSIER * calls(&named) => {
            Some(named)
        }
        (_, busiest) => busiest.or_else(|| (0..processes.len()).max_by_key(calls)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each is a name, its parent and its calls; `>` after the name means that it was replaced.
    fn choose(rows: &[(&'static str, Option<usize>, u64)]) -> usize {
        let process = |&(name, parent, calls): &(&str, _, _)| {
            let mut process =
                Process { parent, replaced: name.ends_with('>'), ..Process::default() };
            (process.executable, process.summary.allocations) = (name.into(), calls);
            process
        };
        meant(&rows.iter().map(process).collect::<Vec<_>>()).unwrap()
    }

    #[test]
    fn launchers_are_looked_through_even_if_busier() {
        assert_eq!(
            choose(&[("bash", None, 3000), ("shim>", Some(0), 900), ("app", Some(1), 5)]),
            2
        );
        assert_eq!(choose(&[("sh", None, 90), ("mkdir", Some(0), 200), ("app", Some(0), 300)]), 2);
        assert_eq!(choose(&[("bash", None, 900_000), ("cat", Some(0), 200)]), 0);
        assert_eq!(choose(&[("app>", None, 40_000), ("true", Some(0), 0)]), 0);
        assert_eq!(choose(&[("env", None, 200), ("sh", Some(0), 20)]), 0);
    }

    #[test]
    fn a_child_stands_in_for_its_parent_only_if_far_busier() {
        assert_eq!(choose(&[("redis", None, 20_000), ("redis", Some(0), 90_000)]), 0);
        assert_eq!(choose(&[("app", None, 1000), ("sh", Some(0), 90), ("tool", Some(1), 5000)]), 0);
        assert_eq!(choose(&[("nginx", None, 5000), ("nginx", Some(0), 90_000)]), 1);
    }
}
