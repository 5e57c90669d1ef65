//! The real allocators to beat.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use heapsmith_simulator::{BuiltPeer, Contender};

use crate::commands::output_of;

/// Those that `heapsmith` knows by name.
pub const INSTALLED: [&str; 4] = ["glibc", "jemalloc", "mimalloc", "tcmalloc"];
pub const MIMALLOC_2: &str = "mimalloc 2";
pub const MIMALLOC_3: &str = "mimalloc3";

/// The usual peers, and then the libraries of `more`.
pub fn all(more: &[PathBuf]) -> Result<Vec<Contender>> {
    // By file, since `mimalloc` may be either version.
    let found = output_of(Command::new("cc").arg("-print-file-name=libmimalloc.so.2"))?;
    let mimalloc_2 = Path::new(found.trim());
    ensure!(mimalloc_2.is_absolute(), "mimalloc 2 is missing; scripts/test.sh installs it");
    BuiltPeer::ALL.iter().try_for_each(|peer| peer.build(&|step| eprintln!("{step}")))?;
    let usual = [
        Contender::parse("glibc"),
        Contender::parse("jemalloc"),
        Contender::parse("tcmalloc"),
        Contender::library(MIMALLOC_2, mimalloc_2),
        Contender::parse(MIMALLOC_3),
        Contender::parse("snmalloc"),
    ];
    let more = more.iter().map(|path| Contender::library(&path.display().to_string(), path));
    usual.into_iter().chain(more).collect()
}
