//! The real allocators to beat.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cache::{self, script, within};
use crate::support::output_of;

pub const GLIBC: &str = "glibc";
pub const MIMALLOC_2: &str = "mimalloc 2";
pub const MIMALLOC_3: &str = "mimalloc 3";

const INSTALLED: [(&str, &str); 4] = [
    (GLIBC, "libc.so.6"),
    ("jemalloc", "libjemalloc.so.2"),
    ("tcmalloc", "libtcmalloc_minimal.so.4"),
    (MIMALLOC_2, "libmimalloc.so.2"),
];
const BUILT: [(&str, &str); 2] = [(MIMALLOC_3, "mimalloc3.so"), ("snmalloc", "snmalloc.so")];

pub struct Peer {
    pub name: String,
    pub library: PathBuf,
}

/// The usual peers, and then the libraries of `more`.
pub fn all(more: &[PathBuf]) -> Result<Vec<Peer>> {
    let mut peers = Vec::new();
    for (name, file) in INSTALLED {
        let found = output_of(Command::new("cc").arg(format!("-print-file-name={file}")))?;
        let library = Path::new(found.trim());
        ensure!(library.is_absolute(), "{file} is missing; scripts/test.sh installs it");
        peers.push(Peer { name: name.to_owned(), library: library.canonicalize()? });
    }
    let built = cache::folder("peers", &[script("peers")], |folder| {
        output_of(within(folder, &mut Command::new(script("peers")))).map(drop)
    })?;
    peers.extend(BUILT.map(|(name, file)| Peer { name: name.into(), library: built.join(file) }));
    for path in more {
        let library = path.canonicalize().with_context(|| format!("cannot find {path:?}"))?;
        peers.push(Peer { name: path.display().to_string(), library });
    }
    Ok(peers)
}
