//! The tracers' own sources, and the folders in the user's cache that are built from them.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use heapsmith_runner::cache::{self, folder};
use include_dir::{Dir, include_dir};

const SOURCES: [(&str, Dir); 3] = [
    ("c", include_dir!("$CARGO_MANIFEST_DIR/c")),
    ("dynamorio", include_dir!("$CARGO_MANIFEST_DIR/dynamorio")),
    ("llvm", include_dir!("$CARGO_MANIFEST_DIR/llvm")),
];

/// A folder for what is built from the embedded sources, which changes with them and with `inputs`.
pub(super) fn folder_for(name: &str, inputs: impl Hash) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    let mut unread: Vec<&Dir> = SOURCES.iter().map(|(_, sources)| sources).collect();
    while let Some(sources) = unread.pop() {
        sources.files().for_each(|file| file.contents().hash(&mut hasher));
        unread.extend(sources.dirs());
    }
    inputs.hash(&mut hasher);
    folder(&format!("{name}-{:016x}", hasher.finish()))
}

/// As [`cache::build_once`], with the sources in the scratch folder.
pub(super) fn build_once(
    folder: &Path,
    build: impl FnOnce(&Path, &Path) -> Result<()>,
) -> Result<()> {
    cache::build_once(folder, |scratch, built| {
        for (name, sources) in &SOURCES {
            let path = scratch.join(name);
            (fs::create_dir(&path).and_then(|()| sources.extract(&path)))
                .with_context(|| format!("cannot write to {}", path.display()))?;
        }
        build(scratch, built)
    })
}
