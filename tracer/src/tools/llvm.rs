//! Clang, and the plugin that makes the code that it compiles report its accesses, or mark calls.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use heapsmith_runner::cache::{output_of, require};

use super::Notify;
use super::sources::{build_once, folder_for};

const OLDEST_MAJOR: u32 = 14;
const MARKS_VARIABLE: &str = "HEAPSMITH_MARKS";
/// Names a file that the plugin creates when it marks a call.
pub const RECEIPT_VARIABLE: &str = "HEAPSMITH_MARKS_RECEIPT";
const PLUGIN: &str = "heapsmith.so";

/// Which driver to run.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Language {
    /// `clang`.
    C,
    /// `clang++`.
    Cxx,
}

/// The clang that `HEAPSMITH_CLANG` names, or else the one on the `PATH`.
#[derive(Clone, Debug)]
pub struct Clang {
    program: PathBuf,
    version: String,
    headers: PathBuf,
    folder: PathBuf,
}

impl Clang {
    /// Fails, saying what to do, if clang or LLVM's headers are missing. Builds nothing.
    pub fn find() -> Result<Self> {
        Self::locate().context("the llvm tracer is not available")
    }

    fn locate() -> Result<Self> {
        let name = std::env::var("HEAPSMITH_CLANG").ok().filter(|name| !name.is_empty());
        let name = name.as_deref().unwrap_or("clang");
        require(&[(name, "clang llvm-dev")])?;
        let program = which::which(name)?;
        let ask = |question: &str| output_of(Command::new(&program).arg(question));
        let version = ask("-dumpversion")?;
        let major: u32 =
            version.split('.').next().and_then(|major| major.parse().ok()).unwrap_or(0);
        ensure!(
            major >= OLDEST_MAJOR,
            "it needs clang {OLDEST_MAJOR} or later, and `{name}` is {version}; HEAPSMITH_CLANG can name another"
        );
        // That is PREFIX/lib/clang/VERSION, also behind a wrapper such as ccache.
        let resources = PathBuf::from(ask("-print-resource-dir")?);
        let headers = resources.ancestors().nth(3).unwrap_or(Path::new("/usr")).join("include");
        ensure!(
            headers.join("llvm/Passes/PassBuilder.h").exists(),
            "it needs LLVM's headers in {}: on Debian or Ubuntu, `apt install llvm-{major}-dev`; from conda-forge, `llvmdev`",
            headers.display()
        );
        let folder = folder_for("llvm", (&version, &headers))?;
        Ok(Self { program, version, headers, folder })
    }

    /// Clang's version.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// Whether [`build`](Self::build) has nothing left to do.
    pub fn is_built(&self) -> bool {
        self.folder.exists()
    }

    /// Builds the plugin, unless that has been done.
    pub fn build(self, notify: Notify) -> Result<Self> {
        build_once(&self.folder, |scratch, built| {
            notify(&format!("building the plugin for clang {}, once", self.version));
            // The clang that loads it supplies LLVM's symbols.
            let mut compiler = self.driver(Language::Cxx);
            compiler.args([
                "-std=c++17",
                "-O1",
                "-shared",
                "-fPIC",
                "-fno-rtti",
                "-fno-exceptions",
            ]);
            compiler.arg("-isystem").arg(&self.headers);
            compiler.args(["pass.cpp", "marks.cpp"].map(|name| scratch.join("llvm").join(name)));
            output_of(compiler.arg("-o").arg(built.join(PLUGIN))).map(drop)
        })
        .with_context(|| format!("cannot build the plugin for clang {}", self.version))?;
        Ok(self)
    }

    /// Clang with the plugin, for a compiler's arguments to be added to.
    pub fn command(&self, language: Language) -> Command {
        let mut plugin = OsString::from("-fpass-plugin=");
        plugin.push(self.folder.join(PLUGIN));
        let mut command = self.driver(language);
        // A run that only links or preprocesses would warn, which fails a configure script.
        command.arg("--start-no-unused-arguments").arg(plugin).arg("--end-no-unused-arguments");
        command.env_remove(MARKS_VARIABLE);
        command
    }

    /// The same, but it marks the calls that a generated `heapsmith_marks.txt` lists, and reports
    /// no accesses.
    pub fn marking_command(&self, language: Language, marks: &Path) -> Result<Command> {
        let marks = std::fs::canonicalize(marks)
            .with_context(|| format!("cannot read the marks {}", marks.display()))?;
        let mut command = self.command(language);
        // If this clang is ccache, that would reuse what it compiled with other marks.
        command.env("CCACHE_DISABLE", "1");
        // Calls are known by their lines, and a preloaded allocator must see the program's variable.
        command.env(MARKS_VARIABLE, marks).args([
            "--start-no-unused-arguments",
            "-gline-tables-only",
            "-Wl,--export-dynamic-symbol=heapsmith_marks",
            "--end-no-unused-arguments",
        ]);
        Ok(command)
    }

    fn driver(&self, language: Language) -> Command {
        let mut command = Command::new(&self.program);
        command.args(matches!(language, Language::Cxx).then_some("--driver-mode=g++"));
        command
    }
}
