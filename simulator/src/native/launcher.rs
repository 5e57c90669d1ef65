//! Starts replayers, and makes sure that the allocator asked for is the one that runs.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::protocol::MALLOC_FREE_CALLOC_REALLOC;
use super::{Mode, Replayer};

const PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/replayer"));

/// A well-known allocator that the system may have.
#[derive(Debug)]
pub(crate) struct Peer {
    pub name: &'static str,
    /// Tried in order on the loader's search path.
    sonames: &'static [&'static str],
    debian_package: &'static str,
}

pub(crate) const PEERS: &[Peer] = &[
    Peer { name: "jemalloc", sonames: &["libjemalloc.so.2"], debian_package: "libjemalloc2" },
    Peer {
        name: "mimalloc",
        sonames: &["libmimalloc.so.3", "libmimalloc.so.2"],
        debian_package: "libmimalloc-dev",
    },
    Peer {
        name: "tcmalloc",
        sonames: &["libtcmalloc_minimal.so.4", "libtcmalloc.so.4"],
        debian_package: "libtcmalloc-minimal4",
    },
];

#[derive(Clone, Debug)]
pub(crate) enum Library {
    Glibc,
    Peer(&'static Peer),
    File(PathBuf),
}

pub(crate) struct Launcher {
    folder: TempDir,
    program: PathBuf,
}

impl Launcher {
    pub fn new() -> Result<Self> {
        let unpack = || -> std::io::Result<Self> {
            let folder = tempfile::Builder::new().prefix("heapsmith-").tempdir()?;
            let program = folder.path().join("heapsmith-replay");
            fs::write(&program, PROGRAM)?;
            fs::set_permissions(&program, Permissions::from_mode(0o700))?;
            Ok(Self { folder, program })
        };
        unpack().context("cannot write to the temporary folder (see TMPDIR)")
    }

    /// With `threaded`, the process gets a second, idle thread, as the traced one had.
    pub fn launch(&self, library: &Library, threaded: bool) -> Result<Replayer> {
        let mut replayer = match library {
            Library::Glibc => self.start(None)?,
            Library::Peer(peer) => self.start_peer(peer)?,
            Library::File(path) => self.start_file(path)?,
        };
        if threaded {
            replayer.exchange(Mode::StartIdleThread, &[]).map_err(|stop| stop.cause)?;
        }
        Ok(replayer)
    }

    fn start(&self, preload: Option<&Path>) -> Result<Replayer> {
        Replayer::start(&self.program, preload, self.folder.path()).with_context(|| match preload {
            Some(library) => format!("cannot start a replay on {}", library.display()),
            None => {
                format!("cannot run a program from {} (see TMPDIR)", self.folder.path().display())
            }
        })
    }

    fn start_peer(&self, peer: &Peer) -> Result<Replayer> {
        for soname in peer.sonames {
            let replayer = self.start(Some(Path::new(soname)))?;
            if replayer.header().library_loaded != 0 {
                return taken_over(replayer, Path::new(soname));
            }
        }
        bail!(
            "{} is not installed: on Debian or Ubuntu, `apt install {}`; or name a build of it as lib:PATH",
            peer.name,
            peer.debian_package
        )
    }

    fn start_file(&self, path: &Path) -> Result<Replayer> {
        // LD_PRELOAD has no way to quote its separators.
        let links = tempfile::tempdir_in(&self.folder)?;
        let mut preload = path.to_owned();
        if path.to_string_lossy().contains([' ', ':']) {
            preload = links.path().join("allocator.so");
            symlink(path, &preload)?;
        }
        let replayer = self.start(Some(&preload))?;
        if replayer.header().library_loaded == 0 {
            let reason = replayer.last_words().unwrap_or_default();
            bail!("{} is not a shared library that loads here: {reason}", path.display());
        }
        taken_over(replayer, path)
    }
}

fn taken_over(replayer: Replayer, library: &Path) -> Result<Replayer> {
    ensure!(
        replayer.header().replaced_functions & MALLOC_FREE_CALLOC_REALLOC
            == MALLOC_FREE_CALLOC_REALLOC,
        "{} loads, but does not replace all of malloc, free, calloc and realloc",
        library.display()
    );
    Ok(replayer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_peer_is_named_with_its_package() {
        const ABSENT: Peer =
            Peer { name: "absent", sonames: &["libabsent.so.9"], debian_package: "libabsent9" };
        let error = Launcher::new()
            .unwrap()
            .launch(&Library::Peer(&ABSENT), false)
            .err()
            .unwrap()
            .to_string();
        assert!(
            error.contains("absent is not installed") && error.contains("apt install libabsent9"),
            "{error}"
        );
    }
}
