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
    /// What to tell a user whose path fails [`can_name`](Self::can_name).
    pub const LIMIT: &str = "LD_PRELOAD cannot name a path with a space, a colon or a $ variable";

    /// Whether `path` can stand in `LD_PRELOAD` as it is. The loader splits the list at spaces and
    /// colons, and expands three variables.
    pub fn can_name(path: &Path) -> bool {
        let path = path.to_string_lossy();
        let is_variable = |rest: &str| {
            ["ORIGIN", "LIB", "PLATFORM"]
                .iter()
                .any(|name| rest.trim_start_matches('{').starts_with(name))
        };
        !path.contains([' ', ':']) && !path.split('$').skip(1).any(is_variable)
    }

    /// `library` is a path, or a name for the loader to search for.
    pub fn of(library: &Path) -> Result<Self> {
        let name = library.display().to_string();
        let open = (!Self::can_name(library)).then(|| File::open(library)).transpose();
        Ok(Self { library: library.to_owned(), open: open.context(name)? })
    }

    /// For `LD_PRELOAD`.
    pub fn path(&self) -> PathBuf {
        self.open.as_ref().map_or_else(|| self.library.clone(), path_of)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_loader_would_split_or_expand_cannot_be_named() {
        for path in ["/a b/l.so", "/a:b/l.so", "/$LIB/l.so", "/a${ORIGIN}/l.so", "/$x$PLATFORM"] {
            assert!(!Preload::can_name(path.as_ref()), "{path}");
        }
        for path in ["libc.so.6", "/LIB/l.so", "/a$b/l.so", "/a$"] {
            assert!(Preload::can_name(path.as_ref()), "{path}");
        }
    }
}
