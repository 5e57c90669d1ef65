//! Folders in the user's cache that are built once.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

const QUOTED_LINES: usize = 15;

/// The path of one, which may not exist.
pub fn folder(name: &str) -> Result<PathBuf> {
    let cache = dirs::cache_dir().context("there is no cache folder; set XDG_CACHE_HOME")?;
    Ok(cache.join("heapsmith").join(name))
}

/// Unless `folder` exists, has `build` fill a new one, given a scratch folder.
/// The folder appears only when whole, and the compilers of a parallel build wait for each other.
pub fn build_once(folder: &Path, build: impl FnOnce(&Path, &Path) -> Result<()>) -> Result<()> {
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
    build(&scratch, &built)?;
    fs::rename(built, folder).and_then(|()| fs::remove_dir_all(scratch)).with_context(unwritable)
}

/// The standard output of a command that must succeed.
pub fn output_of(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run `{name}`"))?;
    ensure!(output.status.success(), "`{name}` failed:\n{}", last_lines(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// The end of a command's complaints.
pub fn last_lines(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let lines: Vec<&str> = text.lines().collect();
    lines[lines.len().saturating_sub(QUOTED_LINES)..].join("\n")
}

/// Fails, naming the Debian or Ubuntu packages, if any of these programs is missing.
pub fn require(programs: &[(&str, &str)]) -> Result<()> {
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

/// Has cargo fetch that version of a crate from the user's registry. Returns the folder of its files.
pub fn fetch_crate(scratch: &Path, name: &str, version: &str) -> Result<PathBuf> {
    let manifest = format!(
        "[package]\nname = 'fetch'\nedition = '2021'\n[lib]\npath = 'none.rs'\n[workspace]\n\
         [dependencies]\n{name} = '={version}'\n"
    );
    fs::write(scratch.join("Cargo.toml"), manifest)?;
    output_of(
        Command::new("cargo").args(["vendor", "--respect-source-config"]).current_dir(scratch),
    )?;
    Ok(scratch.join("vendor").join(name))
}
