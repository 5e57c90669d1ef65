//! The files of a recording. Each process's trace grows under a name of its own, and that of the
//! process that the user seems to mean is at the output path all along, in case heapsmith dies.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use heapsmith_trace::{Error, LONGEST_STEM_BYTES, Problem, StagedFile, TraceWriter};

use crate::choice::Process;

/// Unless it is [kept](Self::keep), dropping this leaves the folder as it was.
pub(crate) struct Outputs {
    main: PathBuf,
    /// Those of the file that was at `main`.
    permissions: Option<Permissions>,
    /// The file that should be at `main`. It is kept open, so that no other can get its inode.
    occupant: Option<File>,
    /// Where the earlier file is meanwhile.
    set_aside: Option<PathBuf>,
    /// By process.
    names: BTreeMap<usize, PathBuf>,
    /// The process whose trace is at `main` and not under its name.
    shown: Option<usize>,
}

/// It needs no right to read the file.
fn handle(path: &Path) -> Option<File> {
    File::options().read(true).custom_flags(libc::O_PATH).open(path).ok()
}

impl Outputs {
    /// Fails now, rather than after the program has run, if `path` cannot be written.
    pub fn new(path: &Path) -> Result<Self, Error> {
        StagedFile::create(path).map_err(|error| Problem::Write(error).in_file(path))?;
        let target = path.is_symlink().then(|| fs::canonicalize(path).ok()).flatten();
        Ok(Self {
            main: target.unwrap_or_else(|| path.to_owned()),
            permissions: fs::metadata(path).ok().map(|old| old.permissions()),
            occupant: handle(path),
            set_aside: None,
            names: BTreeMap::new(),
            shown: None,
        })
    }

    pub fn start(&mut self, index: usize, process: &Process) -> Result<TraceWriter, Error> {
        let plain = |letter: &char| letter.is_ascii_alphanumeric() || "_+-".contains(*letter);
        let program: String = process.name().chars().filter(plain).take(32).collect();
        let id = process.origin.process_id.unwrap_or_default();
        let (file, path) =
            self.claim(&format!("{program}.{id}")).map_err(|error| self.unwritable(error))?;
        let writer = TraceWriter::in_place(file, &path, &process.origin)
            .inspect_err(|_| drop(fs::remove_file(&path)))
            .map_err(|error| error.problem.in_file(&self.main))?;
        self.names.insert(index, path);
        Ok(writer)
    }

    pub fn has(&self, index: usize) -> bool {
        self.names.contains_key(&index)
    }

    pub fn shows_none(&self) -> bool {
        self.shown.is_none()
    }

    /// Moves a process's trace to the output path, if it has one.
    pub fn show(&mut self, index: usize) -> Result<(), Error> {
        if self.shown == Some(index) || !self.has(index) {
            return Ok(());
        }
        self.vacate()
            .and_then(|()| fs::rename(&self.names[&index], &self.main))
            .map_err(|error| self.unwritable(error))?;
        (self.shown, self.occupant) = (Some(index), handle(&self.main));
        Ok(())
    }

    /// Makes the files final, and returns those of the other processes, or deletes them.
    pub fn keep(mut self, others_too: bool) -> Result<BTreeMap<usize, PathBuf>, Error> {
        (self.check_occupant().and_then(|()| File::open(&self.main)))
            .and_then(|file| file.sync_all())
            .map_err(|error| self.unwritable(error))?;
        self.names.retain(|&index, _| Some(index) != self.shown);
        self.shown = None;
        if let Some(old) = self.set_aside.take() {
            let _ = fs::remove_file(old);
        }
        Ok(if others_too { std::mem::take(&mut self.names) } else { BTreeMap::new() })
    }

    /// Leaves the file that was at the output path where it has been set aside.
    pub fn spare_old_file(&mut self) -> Option<PathBuf> {
        self.set_aside.take()
    }

    /// The recorded program, or a heapsmith on another machine, may have put a file there.
    fn check_occupant(&self) -> io::Result<()> {
        let Ok(found) = fs::metadata(&self.main) else { return Ok(()) };
        match self.occupant.as_ref().map(File::metadata).transpose()? {
            Some(own) if (own.dev(), own.ino()) == (found.dev(), found.ino()) => Ok(()),
            _ => Err(io::Error::other("another program has written it meanwhile")),
        }
    }

    fn vacate(&mut self) -> io::Result<()> {
        self.check_occupant()?;
        if let Some(shown) = self.shown {
            fs::rename(&self.main, &self.names[&shown])?;
            self.shown = None;
        } else if self.main.exists() {
            let (_, aside) = self.claim("old")?;
            fs::rename(&self.main, &aside).inspect_err(|_| drop(fs::remove_file(&aside)))?;
            self.set_aside = Some(aside);
        }
        Ok(())
    }

    /// Creates `STEM.LABEL.hst` beside the output, with a number added if that is taken.
    fn claim(&self, label: &str) -> io::Result<(File, PathBuf)> {
        let stem = self.main.file_stem().unwrap_or_default().to_string_lossy();
        let stem = &stem[..stem.floor_char_boundary(LONGEST_STEM_BYTES)];
        for attempt in 1.. {
            let number = if attempt == 1 { String::new() } else { format!("-{attempt}") };
            let path = self.main.with_file_name(format!("{stem}.{label}{number}.hst"));
            if self.shown.is_some_and(|shown| self.names[&shown] == path) {
                // It is free only while its trace is at the output path.
                continue;
            }
            match File::create_new(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                file => {
                    let file = file?;
                    self.permissions.clone().map_or(Ok(()), |old| file.set_permissions(old))?;
                    return Ok((file, path));
                }
            }
        }
        unreachable!("some number is free")
    }

    fn unwritable(&self, error: io::Error) -> Error {
        Problem::Write(error).in_file(&self.main)
    }
}

impl Drop for Outputs {
    fn drop(&mut self) {
        let is_ours = self.check_occupant().is_ok();
        for (&index, name) in &self.names {
            let is_shown = is_ours && Some(index) == self.shown;
            let _ = fs::remove_file(if is_shown { &self.main } else { name });
        }
        if let Some(old) = self.set_aside.as_ref().filter(|_| is_ours) {
            let _ = fs::rename(old, &self.main);
        }
    }
}
