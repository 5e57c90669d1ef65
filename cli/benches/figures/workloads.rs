//! The programs, each recorded on a training input and a held-out one.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::support::{HEAPSMITH, output_of};

/// Parses a slice of the standard library and keeps the trees: many small, linked objects.
/// On one line, since heaptrack cannot read back a command with more.
pub const PARSE: &str = "import ast, glob, os, sys; \
files = sorted(glob.glob(os.path.dirname(os.__file__) + '/*.py'))[int(sys.argv[1])::int(sys.argv[2])]; \
trees = [ast.parse(open(name, 'rb').read()) for name in files]; \
print(sum(1 for tree in trees for _ in ast.walk(tree)))";
const CPYTHON_TRAINING: [&str; 6] =
    ["PYTHONMALLOC=malloc", "/usr/bin/python3", "-c", PARSE, "1", "4"];
const CPYTHON_HELD_OUT: [&str; 6] =
    ["PYTHONMALLOC=malloc", "/usr/bin/python3", "-c", PARSE, "0", "2"];

#[derive(Clone, Copy, Debug)]
pub enum Workload {
    Sqlite,
    Redis,
    CPython,
}

/// Both traces, and the allocator generated from the training one.
pub struct Recorded {
    pub folder: TempDir,
}

impl Recorded {
    pub fn training(&self) -> PathBuf {
        self.folder.path().join("training.hst")
    }

    pub fn held_out(&self) -> PathBuf {
        self.folder.path().join("held-out.hst")
    }

    pub fn library(&self) -> PathBuf {
        self.folder.path().join(heapsmith_synth::LIBRARY_FILE)
    }
}

impl Workload {
    pub fn record(self) -> Result<Recorded> {
        let folder = tempfile::tempdir()?;
        let run = |command: &mut Command| {
            output_of(command.env("HEAPSMITH", HEAPSMITH).current_dir(&folder))
        };
        let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples");
        match self {
            Self::Sqlite => run(&mut Command::new(examples.join("sqlite/record.sh")))?,
            Self::Redis => run(&mut Command::new(examples.join("redis/record.sh")))?,
            Self::CPython => {
                run(Command::new(HEAPSMITH)
                    .args(["record", "-o", "training.hst", "env"])
                    .args(CPYTHON_TRAINING))?;
                run(Command::new(HEAPSMITH)
                    .args(["record", "-o", "held-out.hst", "env"])
                    .args(CPYTHON_HELD_OUT))?
            }
        };
        run(Command::new(HEAPSMITH).args(["synth", "training.hst", "-o", "."]))?;
        Ok(Recorded { folder })
    }

    /// Arguments for `env` that run the held-out input, if it is a single command.
    pub fn held_out_command(self) -> Option<&'static [&'static str]> {
        match self {
            Self::Sqlite => Some(&["sqlite3", ":memory:", ".read held-out.sql"]),
            Self::Redis => None,
            Self::CPython => Some(&CPYTHON_HELD_OUT),
        }
    }
}
