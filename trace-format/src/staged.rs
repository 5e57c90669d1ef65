//! Output that replaces its destination only once it is whole.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::NamedTempFile;

const STICKY: u32 = 0o1000;

/// Held during [`undivided`] work.
static WRITING: Mutex<()> = Mutex::new(());
/// Of every file that this process has staged.
static STAGED_PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Does `work` that [`abandon_staged_files`] must not cut short, such as replacing files that belong
/// together.
pub fn undivided<T>(work: impl FnOnce() -> T) -> T {
    thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });
    let outermost = (!IS_INSIDE.replace(true)).then(|| lock(&WRITING));
    let outcome = work();
    IS_INSIDE.set(outermost.is_none());
    outcome
}

/// For a process that is about to end: removes the files that are not whole. Any thread that goes on
/// to stage or commit one waits for ever.
pub fn abandon_staged_files() {
    std::mem::forget(lock(&WRITING));
    lock(&STAGED_PATHS).iter().for_each(|path| drop(fs::remove_file(path)));
}

/// A file written beside its destination as `heapsmith-XXXXXX.partial`, and removed if dropped.
#[derive(Debug)]
pub struct StagedFile {
    file: NamedTempFile,
    destination: PathBuf,
}

impl StagedFile {
    /// Fails now, rather than after the work, if `destination` cannot be written.
    pub fn create(destination: &Path) -> io::Result<Self> {
        // Write through a symbolic link instead of replacing it.
        let destination =
            fs::canonicalize(destination).or_else(|_| std::path::absolute(destination))?;
        let old = fs::metadata(&destination).ok();
        let names_a_folder = destination.as_os_str().as_encoded_bytes().ends_with(b"/");
        if names_a_folder || old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
            return Err(io::Error::other("it is read-only"));
        }
        let folder = destination.parent().unwrap_or(&destination);
        let file = undivided(|| {
            tempfile::Builder::new()
                .prefix("heapsmith-")
                .suffix(".partial")
                .make_in(folder, |path| File::create_new(path))
                .inspect(|file| lock(&STAGED_PATHS).push(file.path().to_owned()))
        })?;
        if let Some(old) = old {
            // In a sticky folder such as /tmp, only root and the two owners may replace a file.
            let (user, folder) = (file.as_file().metadata()?.uid(), fs::metadata(folder)?);
            if folder.mode() & STICKY != 0 && ![0, old.uid(), folder.uid()].contains(&user) {
                return Err(io::Error::other("it is another user's, in a sticky folder"));
            }
            file.as_file().set_permissions(old.permissions())?;
        }
        Ok(Self { file, destination })
    }

    /// As [`create`](Self::create), with `bytes` already written.
    pub fn containing(destination: &Path, bytes: &[u8]) -> io::Result<Self> {
        let staged = Self::create(destination)?;
        staged.file().write_all(bytes)?;
        Ok(staged)
    }

    /// The file to write to.
    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    /// Moves the file into place.
    pub fn commit(self) -> io::Result<()> {
        self.file().sync_all()?;
        undivided(|| self.file.persist(self.destination))?;
        Ok(())
    }
}

fn failed(action: &str, path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot {action} {}: {error}", path.display()))
}

/// Fails if [`write_folder`] could not make `folder` or write to it. It leaves nothing.
pub fn check_writable(folder: &Path) -> io::Result<()> {
    let existing = folder.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
    let trial = undivided(|| tempfile::tempfile_in(existing));
    trial.map(drop).map_err(|error| failed("write to the folder", folder, error))
}

/// Writes files by their paths within `folder`, which need not exist. None is replaced until all are
/// ready, and an error names its file.
pub fn write_folder<Name: AsRef<Path>, Bytes: AsRef<[u8]>>(
    folder: &Path,
    files: &[(Name, Bytes)],
) -> io::Result<()> {
    undivided(|| {
        let mut staged = Vec::new();
        for (name, bytes) in files {
            let path = folder.join(name);
            let parent = path.parent().unwrap_or(folder);
            fs::create_dir_all(parent)
                .map_err(|error| failed("create the folder", parent, error))?;
            let file = StagedFile::containing(&path, bytes.as_ref());
            staged.push(file.map_err(|error| failed("write", &path, error))?);
        }
        let outcome = staged.into_iter().try_for_each(StagedFile::commit);
        outcome.map_err(|error| failed("write to", folder, error))
    })
}
