//! Runs the files of `scripts`, and keeps what they make under cargo's `target/tmp/figures`.
//!
//! Remove that folder to build and record afresh, as after an upgrade of the programs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::support::HEAPSMITH;

pub const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");
pub const INPUTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/figures/inputs");

pub fn script(name: &str) -> PathBuf {
    Path::new(INPUTS).with_file_name("scripts").join(format!("{name}.sh"))
}

/// Has `command` run in `folder`, with the variables that the scripts need.
pub fn within<'a>(folder: &Path, command: &'a mut Command) -> &'a mut Command {
    let variables = [("HEAPSMITH", HEAPSMITH), ("EXAMPLES", EXAMPLES), ("INPUTS", INPUTS)];
    command.envs(variables).current_dir(folder)
}

/// A folder that `fill` has filled, now or since any of `sources` last changed.
pub fn folder(
    name: &str,
    sources: &[PathBuf],
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let mut hasher = crc32fast::Hasher::new();
    for source in sources {
        hasher.update(&fs::read(source).with_context(|| format!("cannot read {source:?}"))?);
    }
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("figures").join(name);
    let stamp = folder.join(format!("made-from-{:08x}", hasher.finalize()));
    if !stamp.exists() {
        eprintln!("Preparing {}", folder.display());
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(&folder)?;
        fill(&folder)?;
        fs::write(stamp, "")?;
    }
    Ok(folder)
}
