//! Borrows a thread of a running process for an [errand](super::errand).
//!
//! The code goes into the padding after a module's own, and the orders below the thread's stack
//! pointer. Neither is in use, so nothing has changed until one call sets the thread's registers.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use libc::user_regs_struct as Registers;
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;
use object::elf::{PF_X, PT_LOAD};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Endianness, Object, ObjectSymbol, ReadCache};
use procfs::process::{MMPermissions, MMapPath, MemoryMap};

use super::errand::{self, Orders, RED_ZONE};
use super::service::{OR_PAUSED, Service, path_of};

const PAGE_BYTES: u64 = 4096;
const TIME_TO_FIND: Duration = Duration::from_secs(3);
/// The loader takes about a quarter of this.
const STACK_NEEDED: u64 = 64 << 10;
/// What the kernel leaves in `rax` for a system call that it will make again, or go on with.
const RESTART: [i64; 3] = [-512, -513, -514];
const GO_ON: i64 = -516;
/// No allocator, and not the loader, holds a lock during one of these.
const WAITS: &[i64] = {
    use libc::*;
    &[
        SYS_read,
        SYS_readv,
        SYS_poll,
        SYS_ppoll,
        SYS_select,
        SYS_pselect6,
        SYS_epoll_wait,
        SYS_epoll_pwait,
        SYS_epoll_pwait2,
        SYS_accept,
        SYS_accept4,
        SYS_recvfrom,
        SYS_recvmsg,
        SYS_recvmmsg,
        SYS_nanosleep,
        SYS_clock_nanosleep,
        SYS_pause,
        SYS_rt_sigsuspend,
        SYS_rt_sigtimedwait,
        SYS_wait4,
        SYS_waitid,
        SYS_msgrcv,
        SYS_semop,
        SYS_semtimedop,
        SYS_restart_syscall,
    ]
};
/// Code in a file whose name has one of these may be at work for `malloc` or the loader.
const RUNTIME: [&str; 8] = [
    "libc.so",
    "ld-linux",
    "libpthread",
    "libgcc_s",
    "libunwind",
    "libstdc++",
    "alloc",
    "heapsmith",
];

type Elf<'a> = ElfFile64<'a, Endianness, &'a ReadCache<File>>;

/// A thread that is held until this is dropped. heapsmith takes no signal meanwhile, not even Ctrl-Z.
struct Held {
    thread: Pid,
    earlier_mask: SigSet,
}

impl Held {
    /// None if it has ended, or something else has stopped it.
    fn seize(thread: Pid) -> Result<Option<Self>, Errno> {
        let earlier_mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let held = Self { thread, earlier_mask };
        match ptrace::seize(thread, ptrace::Options::empty()) {
            Err(Errno::ESRCH) => return Ok(None),
            outcome => outcome?,
        }
        let _ = ptrace::interrupt(thread);
        let mut status = 0;
        // SAFETY: it writes only the status. nix's wrapper cannot name real-time signals.
        Errno::result(unsafe { libc::waitpid(thread.as_raw(), &mut status, libc::__WALL) })?;
        let (signal, event) = (libc::WSTOPSIG(status), status >> 16);
        if libc::WIFSTOPPED(status) && event == 0 {
            // SAFETY: the request takes no pointer. It lets the thread go on with its signal.
            unsafe {
                libc::ptrace(libc::PTRACE_DETACH, thread.as_raw(), 0, libc::c_long::from(signal))
            };
        }
        Ok((event == libc::PTRACE_EVENT_STOP && signal == libc::SIGTRAP).then_some(held))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // One that was killed meanwhile goes back to its parent only once its tracer has waited.
        if ptrace::detach(self.thread, None).is_err() {
            let _ = waitpid(self.thread, Some(WaitPidFlag::__WALL | WaitPidFlag::WNOHANG));
        }
        let _ = self.earlier_mask.thread_set_mask();
    }
}

fn why_forbidden(service: &Service) -> anyhow::Error {
    let (id, tracer) = (service.id(), service.process.status().map_or(0, |it| it.tracerpid));
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    anyhow!(
        "the system forbids joining process {id}: {}, {OR_PAUSED}",
        remedy(tracer, scope.trim())
    )
}

fn remedy(tracer: i32, yama_scope: &str) -> String {
    match (tracer, yama_scope) {
        (1.., _) => format!("process {tracer} is tracing it; end that"),
        (_, "3") => "kernel.yama.ptrace_scope is 3; lower it and boot again".into(),
        (_, "1" | "2") => format!(
            "kernel.yama.ptrace_scope is {yama_scope}; run heapsmith as root, allow it with `sysctl kernel.yama.ptrace_scope=0`"
        ),
        _ => "allow ptrace, which in a container takes the capability SYS_PTRACE".into(),
    }
}

/// Whether the thread was waiting in a system call, from which `malloc` and `dlopen` may be called.
fn is_waiting(registers: &Registers) -> bool {
    let (call, result) = (registers.orig_rax as i64, registers.rax as i64);
    // Conditions and semaphores wait in this way, and locks do not.
    let awaits_news = call == libc::SYS_futex
        && registers.rsi as i32 & libc::FUTEX_CMD_MASK == libc::FUTEX_WAIT_BITSET;
    (RESTART.contains(&result) || result == GO_ON) && (awaits_news || WAITS.contains(&call))
}

struct Visit<'a> {
    service: &'a Service,
    memory: File,
    maps: Vec<MemoryMap>,
}

impl Visit<'_> {
    fn map_at(&self, address: u64) -> Option<&MemoryMap> {
        self.maps.iter().find(|map| (map.address.0..map.address.1).contains(&address))
    }

    /// Calls `read` on each module's file and the address that it was loaded at, until that finds something.
    fn find_in_modules<T>(
        &self,
        is_wanted: impl Fn(&str) -> bool,
        read: impl Fn(&Elf, u64) -> Option<T>,
    ) -> Option<T> {
        self.maps.iter().filter(|map| map.offset == 0).find_map(|map| {
            // The path of a file that has been replaced ends in "(deleted)", and so leads nowhere.
            let path = path_of(map).filter(|path| is_wanted(path))?;
            let file = ReadCache::new(File::open(self.service.reach(path.as_ref())).ok()?);
            read(&Elf::parse(&file).ok()?, map.address.0)
        })
    }

    fn functions(&self) -> Result<[u64; 3]> {
        let find = |elf: &Elf, start: u64| {
            let address = |name: &str| {
                let mut symbols = elf.dynamic_symbols();
                Some(
                    start
                        + symbols.find(|it| it.is_definition() && it.name() == Ok(name))?.address(),
                )
            };
            // The recorder needs this one.
            address("_dl_find_object")?;
            Some([address("dlopen")?, address("dlsym")?, address("__errno_location")?])
        };
        self.find_in_modules(|path| path.ends_with("/libc.so.6"), find).with_context(|| {
            format!(
                "process {} is static, does not run on glibc 2.35 or later, or has a C library that has been \
                 replaced since it started",
                self.service.id()
            )
        })
    }

    /// Returns its address. It is left there, since a thread may be in it when heapsmith has gone.
    fn place_code(&self) -> Result<u64> {
        let code = errand::code();
        let is_spare = |padding: &Range<u64>| {
            let mut there = vec![0; code.len()];
            padding.end - padding.start >= code.len() as u64
                && self
                    .map_at(padding.start)
                    .is_some_and(|it| it.perms.contains(MMPermissions::EXECUTE))
                && self.memory.read_exact_at(&mut there, padding.start).is_ok()
                && there.iter().zip(code).all(|(there, ours)| *there == 0 || there == ours)
        };
        let padding = |elf: &Elf, start: u64| {
            let endian = elf.endian();
            let loaded = elf.elf_program_headers().iter().filter(|it| it.p_type(endian) == PT_LOAD);
            let bias = start - loaded.clone().next()?.p_vaddr(endian) / PAGE_BYTES * PAGE_BYTES;
            let code = loaded.clone().find(|it| it.p_flags(endian).0 & PF_X.0 != 0)?;
            let end = code.p_vaddr(endian) + code.p_memsz(endian);
            let padding = end..end.next_multiple_of(PAGE_BYTES);
            let is_shared = loaded.clone().any(|it| padding.contains(&it.p_vaddr(endian)));
            Some(bias + padding.start..bias + padding.end).filter(|it| !is_shared && is_spare(it))
        };
        // Another module might be unloaded.
        let program = self.service.process.exe()?;
        let stays = |path: &str| {
            path.ends_with("/libc.so.6") || path.contains("/ld-linux") || Path::new(path) == program
        };
        let place = self.find_in_modules(stays, padding).with_context(|| {
            format!("process {} has no spare bytes for the call that loads the recorder; restart it, {OR_PAUSED}", self.service.id())
        })?;
        self.memory
            .write_all_at(code, place.start)
            .context("cannot write to the process's code")?;
        Ok(place.start)
    }

    /// A coroutine's or a signal handler's may be tiny. glibc keeps a thread's own data above its stack.
    fn has_stack(&self, registers: &Registers) -> bool {
        self.map_at(registers.rsp).is_some_and(|map| {
            let is_own = map.pathname == MMapPath::Stack
                || (registers.rsp..map.address.1).contains(&registers.fs_base)
                    && map.pathname != MMapPath::Heap;
            is_own
                && (map.pathname == MMapPath::Stack || registers.rsp - map.address.0 > STACK_NEEDED)
        })
    }

    fn is_in_own_code(&self, registers: &Registers) -> bool {
        let name =
            self.map_at(registers.rip).and_then(path_of).and_then(|it| it.rsplit('/').next());
        (registers.orig_rax as i64) < 0
            && name.is_some_and(|name| !RUNTIME.iter().any(|part| name.contains(part)))
    }

    /// A handler may have interrupted `malloc`. It runs with its signal blocked, above the kernel's frame.
    fn may_be_in_handler(&self, thread: Pid, registers: &Registers) -> bool {
        /// The code that such a frame returns to: `mov $15, %rax; syscall`.
        const SIGRETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];
        let status = self.service.process.task_from_tid(thread.as_raw()).and_then(|it| it.status());
        if status.is_ok_and(|it| it.sigblk & it.sigcgt == 0) {
            return false;
        }
        let mut stack = vec![0u64; STACK_NEEDED as usize / size_of::<u64>()];
        let _ = self.memory.read_at(bytemuck::cast_slice_mut(&mut stack), registers.rsp & !7);
        let is_in_libc = |word: &u64| {
            self.map_at(*word).and_then(path_of).is_some_and(|it| it.contains("libc.so"))
        };
        stack.into_iter().filter(|&word| word > PAGE_BYTES).filter(is_in_libc).any(|word| {
            let mut code = [0; SIGRETURN.len()];
            self.memory.read_exact_at(&mut code, word).is_ok() && code == SIGRETURN
        })
    }

    /// Stopping it in another system call might cut a write short.
    fn may_be_stopped(&self, thread: i32) -> bool {
        let state =
            fs::read_to_string(format!("/proc/{}/task/{thread}/syscall", self.service.id()));
        let call = state.ok().and_then(|state| state.split(' ').next()?.parse::<i64>().ok());
        call.is_none_or(|call| call == libc::SYS_futex || WAITS.contains(&call))
    }

    /// Returns whether it is on its way.
    fn try_thread(&self, thread: Pid, code: u64, mut orders: Orders) -> Result<bool> {
        let held = Held::seize(thread);
        // A thread that is ending cannot be seized either.
        let is_ending = || {
            let status =
                self.service.process.task_from_tid(thread.as_raw()).and_then(|it| it.status());
            !status.is_ok_and(|it| !it.state.starts_with(['Z', 'X']) && it.vmrss.is_some())
        };
        let _held = match held {
            Ok(Some(held)) => held,
            Err(Errno::EPERM) if !is_ending() => return Err(why_forbidden(self.service)),
            _ => return Ok(false),
        };
        let Ok(mut registers) = ptrace::getregs(thread) else { return Ok(false) };
        // Some waits fail when their thread is stopped. This has them start again, unless a handler runs.
        if registers.rax as i64 == -i64::from(libc::EINTR)
            && !matches!(registers.orig_rax as i64, ..0 | libc::SYS_close)
        {
            registers.rax = RESTART[2] as u64;
            ptrace::setregs(thread, registers)?;
        }
        let is_waiting = is_waiting(&registers);
        let is_safe = is_waiting
            || self.is_in_own_code(&registers) && !self.may_be_in_handler(thread, &registers);
        if !is_safe || !self.has_stack(&registers) {
            return Ok(false);
        }
        orders.resumption = registers.rip;
        if is_waiting {
            // Back to the `syscall` instruction, as the kernel would.
            orders.resumption -= 2;
            let goes_on = registers.rax as i64 == GO_ON;
            registers.rax =
                if goes_on { libc::SYS_restart_syscall as u64 } else { registers.orig_rax };
        }
        let rsp = registers.rsp - RED_ZONE - size_of::<Orders>() as u64;
        Ok(self.memory.write_all_at(bytemuck::bytes_of(&orders), rsp).is_ok()
            && ptrace::setregs(
                thread,
                Registers { rip: code, rsp, orig_rax: u64::MAX, ..registers },
            )
            .is_ok())
    }
}

/// Has a thread open `library` and call its `heapsmith_visit` with `argument`. It does not wait for that.
pub(super) fn visit(service: &Service, library: &Path, argument: &Path) -> Result<()> {
    let id = service.id();
    ensure!(is_x86_feature_detected!("xsave"), "joining a process needs a processor with XSAVE");
    let memory = File::options().read(true).write(true).open(format!("/proc/{id}/mem"));
    let memory = memory.map_err(|_| why_forbidden(service))?;
    let mut visit = Visit { service, memory, maps: service.process.maps()?.0 };
    let (orders, code) = (Orders::new(visit.functions()?, library, argument), visit.place_code()?);
    let start = Instant::now();
    while start.elapsed() < TIME_TO_FIND && service.is_alive() {
        let threads = service.process.tasks()?.flatten().filter_map(|thread| thread.stat().ok());
        // jemalloc's threads must not call it. One in the kernel's own wait would not stop.
        let mut threads = Vec::from_iter(
            threads.filter(|it| matches!(it.state, 'S' | 'R') && !it.comm.contains("jemalloc")),
        );
        threads.sort_by_key(|thread| thread.state != 'S');
        for thread in threads {
            if visit.may_be_stopped(thread.pid)
                && visit.try_thread(Pid::from_raw(thread.pid), code, orders)?
            {
                return Ok(());
            }
        }
        std::thread::sleep(Duration::from_millis(1));
        visit.maps = service.process.maps()?.0;
    }
    bail!(
        "no thread of process {id} came to a point where it can safely be borrowed: it is stopped or has ended, \
         or it stays inside libc or on small stacks; try again, {OR_PAUSED}"
    )
}

#[cfg(test)]
mod tests {
    use super::remedy;

    #[test]
    fn each_ban_has_its_remedy() {
        for (tracer, scope, words) in [
            (7, "1", "process 7"),
            (0, "1", "ptrace_scope=0"),
            (0, "3", "boot"),
            (0, "", "SYS_PTRACE"),
        ] {
            assert!(remedy(tracer, scope).contains(words), "{words}");
        }
    }
}
