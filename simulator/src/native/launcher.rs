//! Starts replayers, and makes sure that the allocator asked for is the one that runs.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use heapsmith_runner::{Preload, memory_file_with, path_of};

use super::own_accesses::OwnAccesses;
use super::protocol::MALLOC_FREE_CALLOC_REALLOC;
use super::{AccessTracer, BuiltPeer, Replayer};

const PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/replayer"));

/// A well-known allocator that the system may have.
#[derive(Debug)]
pub(crate) struct KnownLibrary {
    pub name: &'static str,
    /// Tried in order on the loader's search path.
    sonames: &'static [&'static str],
    debian_package: &'static str,
}

pub(crate) const KNOWN_LIBRARIES: &[KnownLibrary] = &[
    KnownLibrary {
        name: "jemalloc",
        sonames: &["libjemalloc.so.2"],
        debian_package: "libjemalloc2",
    },
    KnownLibrary {
        name: "mimalloc",
        sonames: &["libmimalloc.so.3", "libmimalloc.so.2"],
        debian_package: "libmimalloc-dev",
    },
    KnownLibrary {
        name: "tcmalloc",
        sonames: &["libtcmalloc_minimal.so.4", "libtcmalloc.so.4"],
        debian_package: "libtcmalloc-minimal4",
    },
];

#[derive(Clone, Debug)]
pub(crate) enum Library {
    /// Whatever a program uses when nothing is preloaded.
    Current,
    Glibc,
    Known(&'static KnownLibrary),
    Built(&'static BuiltPeer),
    File(PathBuf),
}

impl Library {
    /// Whether a program that had its `malloc` from a file of this name ran on it.
    pub fn is_named(&self, file_name: &str) -> bool {
        // A tracer may see the file that a link leads to, whose name goes on.
        let is_like = |soname: &&str| file_name.starts_with(soname);
        match self {
            Self::Current | Self::Glibc => is_like(&"libc.so."),
            Self::Known(known) => known.sonames.iter().any(is_like),
            Self::Built(peer) => file_name == peer.file_name(),
            Self::File(path) => path.file_name().is_some_and(|name| name == file_name),
        }
    }
}

/// Makes the command that runs a replayer.
type Program<'a> = &'a dyn Fn() -> Result<Command>;

pub(crate) struct Launcher {
    program: File,
}

impl Launcher {
    pub fn new() -> Result<Self> {
        let program = memory_file_with("heapsmith-replay", PROGRAM);
        Ok(Self { program: program.context("cannot unpack the replayer")? })
    }

    pub fn launch(&self, library: &Library) -> Result<Replayer> {
        Self::launch_as(&|| Ok(self.command()), library)
    }

    fn command(&self) -> Command {
        Command::new(path_of(&self.program))
    }

    /// What to preload for it, once it has been seen to take over.
    pub fn locate(&self, library: &Library) -> Result<Option<PathBuf>> {
        Ok(Some(match library {
            Library::Current => return Ok(None),
            Library::Glibc => "libc.so.6".into(),
            Library::Known(known) => Self::start_known(&|| Ok(self.command()), known)?.1.into(),
            Library::Built(peer) => self.launch(library).and_then(|_| peer.library())?,
            Library::File(path) => self.launch(library).map(|_| path.clone())?,
        }))
    }

    /// In nanoseconds.
    pub fn time_start_up(&self, library: &Library) -> Result<u64> {
        let program = || {
            let mut command = self.command();
            command.arg("time-start-up");
            Ok(command)
        };
        Ok(Self::launch_as(&program, library)?.header().elapsed_ns)
    }

    pub fn launch_traced(
        &self,
        library: &Library,
        tracer: &dyn AccessTracer,
    ) -> Result<(Replayer, OwnAccesses)> {
        let own = OwnAccesses::new().context("cannot share memory with the tracer")?;
        let [program, journal] = [&self.program, &own.file].map(path_of);
        Ok((Self::launch_as(&|| tracer.command(&program, &journal), library)?, own))
    }

    fn launch_as(program: Program, library: &Library) -> Result<Replayer> {
        match library {
            Library::Current | Library::Glibc => Self::start(program, None),
            Library::Known(known) => Ok(Self::start_known(program, known)?.0),
            Library::Built(peer) => Self::start_file(program, &peer.library()?),
            Library::File(path) => Self::start_file(program, path),
        }
    }

    fn start(program: Program, preload: Option<&Path>) -> Result<Replayer> {
        Replayer::start(program()?, preload).context("cannot start a replay")
    }

    fn start_known(program: Program, known: &KnownLibrary) -> Result<(Replayer, &'static str)> {
        for soname in known.sonames {
            let replayer = Self::start(program, Some(Path::new(soname))).context(known.name)?;
            if replayer.header().library_loaded != 0 {
                return Ok((taken_over(replayer, Path::new(soname))?, soname));
            }
        }
        bail!(
            "{} is not installed: on Debian or Ubuntu, `apt install {}`; or name a build of it as lib:PATH",
            known.name,
            known.debian_package
        )
    }

    fn start_file(program: Program, path: &Path) -> Result<Replayer> {
        let name = || path.display().to_string();
        File::open(path).with_context(name)?;
        let preload = Preload::of(path)?;
        let replayer = Self::start(program, Some(&preload.path())).with_context(name)?;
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
        const ABSENT: KnownLibrary = KnownLibrary {
            name: "absent",
            sonames: &["libabsent.so.9"],
            debian_package: "libabsent9",
        };
        let error =
            Launcher::new().unwrap().launch(&Library::Known(&ABSENT)).err().unwrap().to_string();
        assert!(
            error.contains("absent is not installed") && error.contains("apt install libabsent9"),
            "{error}"
        );
    }
}
