//! Keeps two heapsmiths from writing to one path at once, where the later would replace the
//! earlier's trace.
//!
//! The file itself cannot be locked: it may not exist yet, and it is replaced by renaming. A lock
//! file would outlast a killed process. So each folder above the path gets a lock on one byte, whose
//! offset stands for the rest of the path.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use nix::fcntl::{FcntlArg, fcntl};

/// Two that start together may each see the other, and must not both give up.
const ATTEMPTS: usize = 4;

/// It ends when this is dropped, or with the process.
pub struct Claim {
    _folders: Vec<File>,
}

/// The absolute path, without links in the part of it that exists.
pub fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let through = |start: &Path| {
        let rest = path.strip_prefix(start).ok()?;
        Some(fs::canonicalize(start).ok()?.iter().chain(rest).collect())
    };
    path.ancestors().find_map(through).unwrap_or_else(|| path.clone())
}

impl Claim {
    pub fn of(path: &Path) -> Result<Self> {
        let target = resolved(path);
        for _ in 0..ATTEMPTS {
            if let Some(claim) = Self::attempt(&target) {
                return Ok(claim);
            }
            std::thread::sleep(Duration::from_millis(rand::random_range(1..40)));
        }
        bail!(
            "another heapsmith is writing {}; wait for it, or choose another output",
            path.display()
        )
    }

    fn attempt(target: &Path) -> Option<Self> {
        let mut folders = Vec::new();
        for folder in target.ancestors().skip(1).filter(|folder| folder.is_dir()) {
            let Ok(file) = File::open(folder) else { continue };
            let mut hasher = DefaultHasher::new();
            target.strip_prefix(folder).ok().hash(&mut hasher);
            let lock = |kind: i32| libc::flock {
                l_type: kind as i16,
                l_whence: libc::SEEK_SET as i16,
                l_start: (hasher.finish() >> 2) as i64,
                l_len: 1,
                l_pid: 0,
            };
            // A folder takes only shared locks, but it can be asked whether anyone else has one.
            let mut rival = lock(libc::F_WRLCK);
            let asked = fcntl(&file, FcntlArg::F_OFD_SETLK(&lock(libc::F_RDLCK)))
                .and_then(|_| fcntl(&file, FcntlArg::F_OFD_GETLK(&mut rival)));
            if asked.is_ok() && i32::from(rival.l_type) != libc::F_UNLCK {
                return None;
            }
            folders.push(file);
        }
        Some(Self { _folders: folders })
    }
}
