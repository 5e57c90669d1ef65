//! Runs the user's C compiler in a temporary folder.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

/// Names the compiler for what heapsmith itself runs, since `CC` may be for another machine.
pub(crate) const HOST: &str = "HOSTCC";

/// What the compiler made. It is removed with this value.
pub(crate) struct Built {
    folder: TempDir,
}

impl Built {
    pub fn path(&self) -> PathBuf {
        self.folder.path().join("output")
    }
}

/// Compiles those of the `files` that end in `.c` with the compiler that `variable` names, or `cc`.
pub(crate) fn compile(
    variable: &str,
    files: &[(&str, &str)],
    flags: &[&str],
    libraries: &[&str],
) -> Result<Built> {
    let folder = TempDir::with_prefix("heapsmith-")
        .context("cannot make a temporary folder (see TMPDIR)")?;
    let built = Built { folder };
    let paths: Vec<PathBuf> =
        files.iter().map(|(name, _)| built.folder.path().join(name)).collect();
    for (path, (_, text)) in paths.iter().zip(files) {
        std::fs::write(path, text).context("cannot write to the temporary folder (see TMPDIR)")?;
    }

    let setting = std::env::var(variable).unwrap_or_default();
    let words =
        shlex::split(&setting).with_context(|| format!("{variable} has an unclosed quote"))?;
    let (compiler, own_flags) =
        words.split_first().map_or(("cc", &[][..]), |(first, rest)| (first, rest));
    let output = Command::new(compiler)
        .args(["-std=c11", "-O2"])
        .args(flags)
        .args(own_flags)
        .args(paths.iter().filter(|path| path.extension() == Some(Path::new("c").as_os_str())))
        .args(libraries)
        .arg("-o")
        .arg(built.path())
        // A compiler that is interrupted may leave its own temporary files.
        .env("TMPDIR", built.folder.path())
        .stdin(Stdio::null())
        .output()
        .with_context(|| {
            format!(
                "cannot run the C compiler `{compiler}` (install gcc or clang, or set {variable})"
            )
        })?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "the C compiler `{compiler}` failed ({}) {}",
        output.status,
        complaint.trim_end()
    );
    ensure!(built.path().is_file(), "the C compiler `{compiler}` made no library or program");
    Ok(built)
}
