//! Runs the user's command that builds the guest.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use heapsmith_runner::shell;
use heapsmith_tracer::RECEIPT_VARIABLE;

/// Names the folder of the library to add. It is empty for the image's own allocator.
pub const LIBRARY_VARIABLE: &str = "HEAPSMITH_LIBRARY";
/// A parallel make prints a good many after the error.
const QUOTED_LINES: usize = 20;

/// To `make`, an image from an earlier build would be up to date, whichever library it has. So its
/// `files` are made to look old meanwhile.
pub(super) fn build(script: &str, library: Option<&Path>, files: &[PathBuf]) -> Result<()> {
    let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(24 * 3600);
    let modified = |path: &Path| fs::metadata(path).and_then(|it| it.modified()).ok();
    // There may be no image yet, or one that is not ours to change.
    let set_modified =
        |path: &Path, time| drop(File::open(path).and_then(|file| file.set_modified(time)));
    let earlier = Vec::from_iter(files.iter().map(|path| modified(path)));
    files.iter().for_each(|path| set_modified(path, long_ago));
    let outcome = run(script, library);
    for (path, earlier) in files.iter().zip(earlier) {
        if let Some(time) = earlier.filter(|_| modified(path) == Some(long_ago)) {
            set_modified(path, time);
        }
    }
    outcome
}

/// It exists once a build with this library has marked a call.
pub(super) fn receipt_for(library: &Path) -> PathBuf {
    library.with_added_extension("marked")
}

fn run(script: &str, library: Option<&Path>) -> Result<()> {
    let mut log = tempfile::tempfile().context("cannot keep the build's output (see TMPDIR)")?;
    let status = shell(script)
        .env(LIBRARY_VARIABLE, library.map(std::path::absolute).transpose()?.unwrap_or_default())
        .envs(
            library
                .map(|it| std::path::absolute(receipt_for(it)))
                .transpose()?
                .map(|it| (RECEIPT_VARIABLE, it)),
        )
        .stdout(log.try_clone()?)
        .stderr(log.try_clone()?)
        .status()
        .context("cannot run `sh`")?;
    if status.success() {
        return Ok(());
    }
    log.rewind()?;
    let lines = BufReader::new(log).split(b'\n').collect::<Result<Vec<_>, _>>()?;
    let end = lines[lines.len().saturating_sub(QUOTED_LINES)..].iter();
    let end: String = end.map(|line| format!("\n    {}", String::from_utf8_lossy(line))).collect();
    let with = match library.and_then(Path::file_name) {
        Some(name) => format!("with the {}", name.display()),
        None => "without a library".to_owned(),
    };
    bail!("the --build command failed {with} ({status}){end}")
}
