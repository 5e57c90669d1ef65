//! The recorder that waits inside a paused program, and the file by which a window is asked of it.
//! Both lie in the user's cache, since nothing of heapsmith runs between windows.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::hash::BuildHasher;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use heapsmith_runner::{Preload, cache};
use nix::fcntl::{FcntlArg, fcntl};

use super::Service;
use crate::verdict::why_unrecordable;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libheapsmith_paused.so"));
const LIBRARY_FILE: &str = "libheapsmith_paused.so";
/// These follow `struct window_switch` in `c/protocol.h`.
const SWITCHES_FILE: &str = "switches";
const SWITCHES: u64 = 4096;
const SWITCH_BYTES: u64 = 256;
pub(super) const FOLDER_BYTES: usize = 248;

/// Has `command` start with the recorder in place, but idle until a window is opened on it.
pub fn preload_paused(command: &mut Command) -> Result<()> {
    let program = command.get_program();
    which::which(program).with_context(|| format!("cannot run `{}`", program.display()))?;
    if let Some(reason) = why_unrecordable(program.as_ref()) {
        bail!(
            "{reason}. Only the preloaded recorder can start paused; another records the whole run"
        );
    }
    let version = rustc_hash::FxBuildHasher.hash_one(LIBRARY);
    let folder = cache::folder(&format!("paused-{version:016x}"))?;
    ensure!(Preload::can_name(&folder), "{}; set XDG_CACHE_HOME to another", Preload::LIMIT);
    cache::build_once(&folder, |_, built| {
        fs::write(built.join(LIBRARY_FILE), LIBRARY)?;
        Ok(File::create(built.join(SWITCHES_FILE))?.set_len(SWITCHES * SWITCH_BYTES)?)
    })?;
    let mut preload = OsString::from(folder.join(LIBRARY_FILE));
    let earlier = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    for library in earlier.as_bytes().split(|byte| b": ".contains(byte)) {
        if !library.is_empty() && !library.ends_with(LIBRARY_FILE.as_bytes()) {
            preload.extend([OsStr::new(":"), OsStr::from_bytes(library)]);
        }
    }
    command.env("LD_PRELOAD", preload);
    Ok(())
}

/// One process's entry, which is locked while this lives.
pub(super) struct Switch {
    file: File,
    offset: u64,
    process_id: i32,
}

impl Switch {
    /// None if the process was not started paused.
    pub fn of(service: &Service) -> Result<Option<Self>> {
        let Some(library) = service.mapped_file(|path| path.contains(LIBRARY_FILE))? else {
            return Ok(None);
        };
        let (id, process_id) = (service.id(), service.own_id()?);
        let path = Path::new(&library).with_file_name(SWITCHES_FILE);
        ensure!(
            service.mapped_file(|mapped| Path::new(mapped) == path)?.is_some(),
            "process {id} is paused, but {} has been deleted or could not be read; start it again",
            path.display()
        );
        let file = File::options().read(true).write(true).open(service.reach(&path));
        let file = file.with_context(|| format!("cannot open {}", path.display()))?;
        let offset = process_id as u64 % SWITCHES * SWITCH_BYTES;
        let lock = libc::flock {
            l_type: libc::F_WRLCK as i16,
            l_whence: libc::SEEK_SET as i16,
            l_start: offset as i64,
            l_len: 1,
            l_pid: 0,
        };
        fcntl(&file, FcntlArg::F_OFD_SETLK(&lock)).ok().with_context(|| {
            format!(
                "process {id} shares its switch with one whose window is open; wait for that to end"
            )
        })?;
        Ok(Some(Self { file, offset, process_id }))
    }

    /// The process notices at its next call. `folder` is as it sees that.
    pub fn open(&self, folder: &Path) -> Result<()> {
        let request =
            [&self.process_id.to_ne_bytes(), folder.as_os_str().as_bytes(), &[0]].concat();
        let mut serial = [0; size_of::<u32>()];
        self.file.read_exact_at(&mut serial, self.offset)?;
        self.file.write_all_at(&request, self.offset + serial.len() as u64)?;
        let next = u32::from_ne_bytes(serial).wrapping_add(1);
        Ok(self.file.write_all_at(&next.to_ne_bytes(), self.offset)?)
    }
}

/// A process that made no call must not find the request later.
impl Drop for Switch {
    fn drop(&mut self) {
        let _ = self.file.write_all_at(&0i32.to_ne_bytes(), self.offset + size_of::<u32>() as u64);
    }
}
