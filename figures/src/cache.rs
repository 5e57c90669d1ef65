//! Keeps what the scripts make under cargo's `target/tmp/figures`.
//!
//! Remove that folder to build and record afresh, as after an upgrade of the programs.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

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
