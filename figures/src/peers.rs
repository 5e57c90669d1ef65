//! The real allocators to beat.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use heapsmith_simulator::Contender;

use crate::cache;
use crate::commands::{output_of, script, within};

/// Those that `heapsmith` knows by name.
pub const INSTALLED: [&str; 4] = ["glibc", "jemalloc", "mimalloc", "tcmalloc"];
pub const MIMALLOC_2: &str = "mimalloc 2";
pub const MIMALLOC_3: &str = "mimalloc 3";

/// The usual peers, and then the libraries of `more`.
pub fn all(more: &[PathBuf]) -> Result<Vec<Contender>> {
    // By file, since `mimalloc` may be either version.
    let found = output_of(Command::new("cc").arg("-print-file-name=libmimalloc.so.2"))?;
    let mimalloc_2 = Path::new(found.trim());
    ensure!(mimalloc_2.is_absolute(), "mimalloc 2 is missing; scripts/test.sh installs it");
    let built = cache::folder("peers", &[script("peers")], |folder| {
        output_of(&mut within(folder, &[script("peers")])?).map(drop)
    })?;
    let usual = [
        Contender::parse("glibc"),
        Contender::parse("jemalloc"),
        Contender::parse("tcmalloc"),
        Contender::library(MIMALLOC_2, mimalloc_2),
        Contender::library(MIMALLOC_3, &built.join("mimalloc3.so")),
        Contender::library("snmalloc", &built.join("snmalloc.so")),
    ];
    let more = more.iter().map(|path| Contender::library(&path.display().to_string(), path));
    usual.into_iter().chain(more).collect()
}
