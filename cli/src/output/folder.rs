//! A folder for a command's files: the user's choice, or else one that is removed afterwards.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

pub enum Folder {
    Kept(PathBuf),
    Temporary(TempDir),
}

impl Folder {
    pub fn new(chosen: Option<&Path>) -> Result<Self> {
        let Some(path) = chosen else {
            let folder = TempDir::with_prefix("heapsmith-");
            return folder
                .map(Self::Temporary)
                .context("cannot make a temporary folder (see TMPDIR)");
        };
        std::fs::create_dir_all(path)
            .with_context(|| format!("cannot create the folder {}", path.display()))?;
        Ok(Self::Kept(path.to_owned()))
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Kept(path) => path,
            Self::Temporary(folder) => folder.path(),
        }
    }
}
