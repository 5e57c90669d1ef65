//! A running process, as `/proc` shows it.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use heapsmith_sites::Binary;
use heapsmith_trace::{Origin, Window};
use nix::sys::statvfs::{FsFlags, statvfs};
use procfs::process::{MMapPath, MemoryMap, Process};

use super::switch::FOLDER_BYTES;
use crate::Options;
use crate::folder::Folder;

pub(super) const OR_PAUSED: &str = "or start it with `heapsmith record --paused`";

/// A process on which no other heapsmith can open a window while this lives.
pub struct Service {
    pub(super) process: Process,
    /// Join it even if a seccomp filter might kill it for the recorder's system calls.
    pub trusts_seccomp: bool,
    _lock: File,
}

/// The file that a mapping is of.
pub(super) fn path_of(map: &MemoryMap) -> Option<&str> {
    match &map.pathname {
        MMapPath::Path(path) => path.to_str(),
        _ => None,
    }
}

/// A line of a process's `status` that the procfs crate leaves out.
fn status_field(process: &str, name: &str) -> String {
    let status = fs::read(format!("/proc/{process}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value.unwrap_or_default().trim().to_owned()
}

impl Service {
    /// Fails if there is no such process, or if it is another user's.
    pub fn find(id: u32) -> Result<Self> {
        let missing = || format!("there is no process {id}");
        let process = Process::new(id as i32).ok().with_context(missing)?;
        let leader = process.status().ok().with_context(missing)?.tgid;
        ensure!(leader == id as i32, "{id} is a thread; its process is {leader}");
        if let Err(error) = fs::read_link(format!("/proc/{id}/exe")) {
            ensure!(
                error.kind() == ErrorKind::PermissionDenied,
                "process {id} has ended, or is the kernel's"
            );
            bail!(
                "process {id} is another user's, or has changed its user since it started; \
                 run heapsmith as root, which in a container needs the capability SYS_PTRACE"
            );
        }
        let lock = File::open(format!("/proc/{id}")).with_context(missing)?;
        ensure!(
            !matches!(lock.try_lock(), Err(TryLockError::WouldBlock)),
            "another heapsmith has a window open on process {id}"
        );
        Ok(Self { process, trusts_seccomp: false, _lock: lock })
    }

    pub(super) fn id(&self) -> i32 {
        self.process.pid
    }

    /// Its id within its own namespace.
    pub(super) fn own_id(&self) -> Result<i32> {
        Ok(self.process.status()?.nspid.and_then(|ids| ids.last().copied()).unwrap_or(self.id()))
    }

    pub(super) fn is_alive(&self) -> bool {
        self.process.stat().is_ok_and(|stat| !matches!(stat.state, 'Z' | 'X'))
    }

    pub(super) fn children(&self) -> usize {
        let threads = self.process.tasks().into_iter().flatten().flatten();
        threads.flat_map(|thread| thread.children().unwrap_or_default()).count()
    }

    pub(super) fn mapped_file(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Option<String>> {
        let maps = self.process.maps()?;
        Ok(maps.iter().filter_map(path_of).find(|path| is_wanted(path)).map(str::to_owned))
    }

    /// The way from here to what it calls `path`.
    pub(super) fn reach(&self, path: &Path) -> PathBuf {
        let root = PathBuf::from(format!("/proc/{}/root", self.id()));
        root.join(path.strip_prefix("/").unwrap_or(path))
    }

    pub(super) fn origin(&self, tracer: &str) -> Result<Origin> {
        let status = self.process.status()?;
        let words = fs::read(format!("/proc/{}/cmdline", self.id()))?;
        let words = String::from_utf8_lossy(&words);
        let mut origin = Origin::new(
            words.trim_end().split_terminator('\0').map(String::from).collect(),
            tracer,
        );
        origin.command.retain(|word| !word.is_empty());
        (origin.process_id, origin.parent_id) = (Some(self.id() as u32), Some(status.ppid as u32));
        origin.executable = Some(self.process.exe()?.to_string_lossy().into_owned());
        origin.window = Some(Window { earlier_resident_bytes: 1024 * status.rssanon.unwrap_or(0) });
        Ok(origin)
    }

    /// Also returns its path as the process sees it, which may have a `/tmp` of its own.
    pub(super) fn share_folder(
        &self,
        options: &Options,
        library: (&str, &[u8]),
    ) -> Result<(Folder, PathBuf)> {
        // A path through its `/proc` entry would go with the process, and leave the folder behind.
        let is_same =
            |one: &Path, other: &Path| same_file::is_same_file(one, other).unwrap_or(false);
        let share = |parent: PathBuf| {
            let reached = self.reach(&parent);
            let reached = if is_same(&reached, &parent) { parent.clone() } else { reached };
            statvfs(&reached).ok().filter(|it| !it.flags().contains(FsFlags::ST_NOEXEC))?;
            let folder = Folder::within(&reached, options, library).ok()?;
            let inside = parent.join(folder.path().strip_prefix(&reached).ok()?);
            (inside.as_os_str().len() < FOLDER_BYTES).then_some((folder, inside))
        };
        let own = std::path::absolute(std::env::temp_dir())?;
        let is_open =
            |folder: &Path| fs::metadata(folder).is_ok_and(|it| it.mode() & libc::S_IXOTH != 0);
        let may_enter =
            self.process.uid()? == nix::unistd::geteuid().as_raw() || own.ancestors().all(is_open);
        let own = may_enter.then_some(own);
        let parents = own.into_iter().chain(["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from));
        parents.into_iter().find_map(share).with_context(|| {
            format!(
                "process {} has no temporary folder that can be written and allows execution; set TMPDIR to one that it sees",
                self.id()
            )
        })
    }

    /// Fails if loading the recorder might harm it, or would show nothing.
    pub(super) fn check_joinable(&self) -> Result<()> {
        let (id, name) = (self.id(), self.id().to_string());
        let own = Binary::open(format!("/proc/{id}/exe").as_ref()).and_then(|it| it.built_in());
        if let Some(own) = own.filter(|own| own.replaces_malloc) {
            bail!(
                "process {id} has its own {} built in, whose calls cannot be redirected; \
                 build it with a shared library's malloc",
                own.allocator.name()
            );
        }
        ensure!(
            self.mapped_file(|path| path.ends_with("/libheapsmith_record.so"))?.is_none(),
            "process {id} is being recorded already"
        );
        let filters = |process| status_field(process, "Seccomp_filters").parse().unwrap_or(0u32);
        ensure!(
            self.trusts_seccomp
                || (status_field(&name, "Seccomp") != "1" && filters(&name) <= filters("self")),
            "process {id} has a seccomp filter, which may kill it for the recorder's system calls; \
             if that allows opening, locking, renaming and mapping files, pass --trust-seccomp"
        );
        ensure!(
            !status_field(&name, "x86_Thread_features").contains("shstk"),
            "process {id} has a shadow stack, which forbids a call from outside; run it without, {OR_PAUSED}"
        );
        Ok(())
    }
}
