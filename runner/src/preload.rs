//! Names a library in `LD_PRELOAD`, which has no way to quote its separators.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::path_of;

/// A library that children can preload for as long as this value lives.
pub struct Preload {
    library: PathBuf,
    open: Option<File>,
}

impl Preload {
    /// `library` is a path, or a name for the loader to search for.
    pub fn of(library: &Path) -> Result<Self> {
        let name = library.display().to_string();
        let open = name.contains([' ', ':']).then(|| File::open(library)).transpose();
        Ok(Self { library: library.to_owned(), open: open.context(name)? })
    }

    /// For `LD_PRELOAD`.
    pub fn path(&self) -> PathBuf {
        self.open.as_ref().map_or_else(|| self.library.clone(), path_of)
    }
}
