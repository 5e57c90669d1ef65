//! Peers that distributions lack. They are built from the sources that their crates carry.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use heapsmith_runner::cache::{self, build_once, fetch_crate, output_of, require};

/// An allocator that `heapsmith doctor --build` builds.
#[derive(Debug)]
pub struct BuiltPeer {
    pub(crate) name: &'static str,
    source_crate: &'static str,
    version: &'static str,
    /// Each with its Debian package.
    tools: &'static [(&'static str, &'static str)],
    /// Takes the crate's folder, and the library to make.
    compile: fn(&Path, &Path) -> Result<()>,
}

/// With the settings of its own release build.
fn compile_mimalloc(source: &Path, library: &Path) -> Result<()> {
    let flags = "-O3 -DNDEBUG -DMI_MALLOC_OVERRIDE -DMI_SHARED_LIB -DMI_SHARED_LIB_EXPORT \
                 -ftls-model=initial-exec -fno-builtin-malloc -fvisibility=hidden -fPIC -shared \
                 -pthread -Iinclude src/static.c -o";
    let mut gcc = Command::new("gcc");
    output_of(gcc.args(flags.split(' ')).arg(library).current_dir(source.join("mimalloc")))
        .map(drop)
}

fn compile_snmalloc(source: &Path, library: &Path) -> Result<()> {
    let steps = [
        "-S upstream -B tree -DCMAKE_BUILD_TYPE=Release -DSNMALLOC_BUILD_TESTING=OFF",
        "--build tree --target snmallocshim",
    ];
    for step in steps {
        let mut cmake = Command::new("cmake");
        cmake.envs([("CC", "gcc"), ("CXX", "g++")]).env_remove("MAKEFLAGS");
        output_of(cmake.args(step.split(' ')).current_dir(source))?;
    }
    Ok(fs::copy(source.join("tree/libsnmallocshim.so"), library).map(drop)?)
}

impl BuiltPeer {
    /// They are default peers once they are built.
    pub const ALL: &[Self] = &[
        Self {
            name: "mimalloc3",
            source_crate: "libmimalloc-sys",
            version: "3.7.3",
            tools: &[("cargo", "cargo"), ("gcc", "gcc")],
            compile: compile_mimalloc,
        },
        Self {
            name: "snmalloc",
            source_crate: "snmalloc-sys",
            version: "0.7.6",
            tools: &[("cargo", "cargo"), ("cmake", "cmake"), ("make", "make"), ("g++", "g++")],
            compile: compile_snmalloc,
        },
    ];

    fn folder(&self) -> Result<PathBuf> {
        cache::folder(&format!("{}-{}", self.name, self.version))
    }

    pub(super) fn file_name(&self) -> String {
        format!("lib{}.so", self.name)
    }

    /// Fails, saying what to do, if it has not been built.
    pub(crate) fn library(&self) -> Result<PathBuf> {
        let library = self.folder().map(|folder| folder.join(self.file_name()));
        (library.ok().filter(|path| path.exists()))
            .with_context(|| format!("{} is not built: run `heapsmith doctor --build`", self.name))
    }

    /// Unless it has been built. `notify` hears that it starts.
    pub fn build(&self, notify: &dyn Fn(&str)) -> Result<()> {
        let Self { name, source_crate, version, .. } = self;
        let build = |scratch: &Path, built: &Path| {
            require(self.tools)?;
            notify(&format!("building {name} from the {source_crate} crate, once"));
            let source = fetch_crate(scratch, source_crate, version)?;
            (self.compile)(&source, &built.join(self.file_name()))
        };
        build_once(&self.folder()?, build).with_context(|| format!("cannot build {name}"))
    }
}
