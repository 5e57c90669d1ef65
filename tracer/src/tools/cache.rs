//! Folders in the user's cache that are built once.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};

const SOURCES: [(&str, Dir); 3] = [
    ("c", include_dir!("$CARGO_MANIFEST_DIR/c")),
    ("dynamorio", include_dir!("$CARGO_MANIFEST_DIR/dynamorio")),
    ("llvm", include_dir!("$CARGO_MANIFEST_DIR/llvm")),
];
const QUOTED_LINES: usize = 15;

pub(super) fn folder(name: &str) -> Result<PathBuf> {
    let cache = dirs::cache_dir().context("there is no cache folder; set XDG_CACHE_HOME")?;
    Ok(cache.join("heapsmith").join(name))
}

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

/// Unless `folder` exists, has `build` fill a new one, given a scratch folder with the sources.
/// The folder appears only when whole, and the compilers of a parallel build wait for each other.
pub(super) fn build_once(
    folder: &Path,
    build: impl FnOnce(&Path, &Path) -> Result<()>,
) -> Result<()> {
    if folder.exists() {
        return Ok(());
    }
    let cache = folder.parent().expect("it is in the cache");
    let unwritable = || format!("cannot write to {} (see XDG_CACHE_HOME)", cache.display());
    let lock = fs::create_dir_all(cache)
        .and_then(|()| File::create(folder.with_added_extension("lock")))
        .with_context(unwritable)?;
    lock.lock().with_context(unwritable)?;
    if folder.exists() {
        return Ok(());
    }
    // Under the lock, whatever is here is left from a build that was interrupted.
    let scratch = folder.with_added_extension("partial");
    let _ = fs::remove_dir_all(&scratch);
    let built = scratch.join("built");
    fs::create_dir_all(&built).with_context(unwritable)?;
    for (name, sources) in &SOURCES {
        let path = scratch.join(name);
        fs::create_dir(&path).and_then(|()| sources.extract(&path)).with_context(unwritable)?;
    }
    build(&scratch, &built)?;
    fs::rename(built, folder).and_then(|()| fs::remove_dir_all(scratch)).with_context(unwritable)
}

/// The standard output of a command that must succeed.
pub(super) fn output_of(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run `{name}`"))?;
    ensure!(output.status.success(), "`{name}` failed:\n{}", last_lines(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub(super) fn last_lines(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let lines: Vec<&str> = text.lines().collect();
    lines[lines.len().saturating_sub(QUOTED_LINES)..].join("\n")
}

/// Fails, naming the Debian or Ubuntu packages, if any of these programs is missing.
pub(super) fn require(programs: &[(&str, &str)]) -> Result<()> {
    let missing = programs.iter().filter(|(program, _)| which::which(program).is_err());
    let (programs, packages): (Vec<&str>, Vec<&str>) = missing.copied().unzip();
    ensure!(
        programs.is_empty(),
        "it needs {}: on Debian or Ubuntu, `apt install {}`",
        programs.join(", "),
        packages.join(" ")
    );
    Ok(())
}

/// Removes what interrupted builds have left, unless another process is building there now.
pub fn remove_unfinished_builds() {
    let entries = folder("").ok().and_then(|cache| fs::read_dir(cache).ok());
    for scratch in entries.into_iter().flatten().flatten().map(|entry| entry.path()) {
        if scratch.extension().is_some_and(|extension| extension == "partial")
            && let Ok(lock) = File::open(scratch.with_extension("lock"))
            && lock.try_lock().is_ok()
        {
            let _ = fs::remove_dir_all(scratch);
        }
    }
}
