//! The temporary folder where traced processes find the library and the settings, and leave rings.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use memmap2::MmapRaw;
use tempfile::TempDir;

use crate::Options;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libheapsmith_record.so"));
const LIBRARY_FILE: &str = "libheapsmith_record.so";
const FOLDER_VARIABLE: &str = "HEAPSMITH_RING_FOLDER";
const SETTINGS_FILE: &str = "settings";
/// These follow `struct settings` in `c/protocol.h`.
const PROTOCOL: u32 = 1;
const PRESENCE_OFFSET: usize = 64;

pub(crate) struct Folder {
    inner: TempDir,
    _outer: TempDir,
}

impl Folder {
    pub fn create(options: &Options) -> Result<Self> {
        let folder = Self::within(&tempfile::env::temp_dir(), options, (LIBRARY_FILE, LIBRARY))
            .context("cannot make a temporary folder (see TMPDIR)")?;
        ensure!(
            heapsmith_runner::Preload::can_name(folder.path()),
            "{}, such as {}; set TMPDIR to another",
            heapsmith_runner::Preload::LIMIT,
            folder.path().display()
        );
        Ok(folder)
    }

    /// `library` is the name and the content of a recorder.
    pub fn within(parent: &Path, options: &Options, library: (&str, &[u8])) -> io::Result<Self> {
        let outer = TempDir::with_prefix_in("heapsmith-", parent)?;
        let inner = tempfile::Builder::new().prefix("").rand_bytes(20).tempdir_in(&outer)?;
        let words = [
            PROTOCOL,
            options.stack_depth.into(),
            options.real_usable_size.into(),
            options.accesses as u32,
        ];
        let mut settings = words.map(u32::to_ne_bytes).concat();
        settings.resize(PRESENCE_OFFSET + size_of::<libc::pthread_mutex_t>(), 0);
        for (name, bytes) in [library, (SETTINGS_FILE, &settings)] {
            let mut file = File::create_new(inner.path().join(name))?;
            file.write_all(bytes)?;
            file.set_permissions(Permissions::from_mode(0o644))?;
        }
        // Root's programs change user. Whoever knows the inner folder's name, which cannot be
        // listed, may then add files, but not replace heapsmith's.
        let modes = if nix::unistd::geteuid().is_root() { [0o711, 0o1733] } else { [0o700; 2] };
        for (folder, mode) in [&outer, &inner].into_iter().zip(modes) {
            fs::set_permissions(folder, Permissions::from_mode(mode))?;
        }
        Ok(Self { inner, _outer: outer })
    }

    pub fn path(&self) -> &Path {
        self.inner.path()
    }

    /// Whether a program had the library of a release with another protocol linked in.
    pub fn met_outdated_library(&self) -> bool {
        self.path().join("outdated").exists()
    }

    /// The recorder goes first, and passes calls on to any allocator that the user preloads.
    pub fn preload_into(&self, command: &mut Command) {
        let earlier = match command.get_envs().find(|(name, _)| *name == "LD_PRELOAD") {
            Some((_, value)) => value.map(OsString::from),
            None => std::env::var_os("LD_PRELOAD"),
        };
        let mut preload = self.path().join(LIBRARY_FILE).into_os_string();
        for library in earlier.unwrap_or_default().as_bytes().split(|byte| b": ".contains(byte)) {
            // That of an outer recording would log each call again.
            if !library.is_empty() && !library.ends_with(LIBRARY_FILE.as_bytes()) {
                preload.extend([OsStr::new(":"), OsStr::from_bytes(library)]);
            }
        }
        command.env("LD_PRELOAD", preload).env(FOLDER_VARIABLE, self.path());
    }

    /// A generated allocator then sends every call through its functions. The variable names no
    /// folder, so that a recorder that is linked in does not log the calls a second time.
    pub fn announce_outside_tracer(&self, command: &mut Command) {
        command.env(FOLDER_VARIABLE, self.path().join("none"));
    }

    pub fn announce_presence(&self) -> io::Result<Presence> {
        let file = File::options().read(true).write(true).open(self.path().join(SETTINGS_FILE))?;
        let settings = MmapRaw::map_raw(&file)?;
        let mutex = settings.as_mut_ptr().wrapping_add(PRESENCE_OFFSET).cast();
        let mut attributes = MaybeUninit::uninit();
        // SAFETY: `within` made the file long enough for an aligned mutex at this offset, nobody else
        // writes to it, and the attributes are initialised before they are used.
        let errors = unsafe {
            [
                libc::pthread_mutexattr_init(attributes.as_mut_ptr()),
                libc::pthread_mutexattr_setrobust(
                    attributes.as_mut_ptr(),
                    libc::PTHREAD_MUTEX_ROBUST,
                ),
                libc::pthread_mutex_init(mutex, attributes.as_ptr()),
                libc::pthread_mutex_lock(mutex),
            ]
        };
        match errors.into_iter().find(|&error| error != 0) {
            Some(error) => Err(io::Error::from_raw_os_error(error)),
            None => Ok(Presence { mutex, _settings: settings }),
        }
    }
}

/// Traced processes wait for room in their rings only while this lives, and so does heapsmith.
pub(crate) struct Presence {
    mutex: *mut libc::pthread_mutex_t,
    _settings: MmapRaw,
}

impl Drop for Presence {
    fn drop(&mut self) {
        // SAFETY: the mutex is still mapped, and the pointer kept this on the thread that holds it.
        unsafe { libc::pthread_mutex_unlock(self.mutex) };
    }
}
