//! Standard input that every run can read from its start.

use std::fs::File;
use std::io::{self, PipeWriter, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail};
use heapsmith_runner::{POLL, path_of};

use crate::turns::MOST_COPIES;

/// A pipe may never end.
const MOST_PIPED_BYTES: u64 = 1 << 30;

/// What a program reads.
#[derive(Debug)]
pub struct Input(Source);

#[derive(Debug)]
enum Source {
    Nothing,
    File { file: File, start: u64 },
    Pipe(Arc<Spool>),
}

/// Filled in the background, since a pipe that nobody writes to or closes must not hold up the runs.
#[derive(Debug)]
struct Spool {
    file: File,
    end: OnceLock<io::Result<u64>>,
    /// Counts the runs, so that one's feeder ends when the next starts.
    runs: AtomicUsize,
}

impl Input {
    /// Nothing.
    pub fn none() -> Self {
        Self(Source::Nothing)
    }

    /// This process's standard input, if that is a file, a pipe or a socket.
    pub fn standard() -> Result<Self> {
        let mut file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let kind = file.metadata()?.file_type();
        if kind.is_file() {
            return Ok(Self(Source::File { start: file.stream_position()?, file }));
        }
        if !kind.is_fifo() && !kind.is_socket() {
            return Ok(Self::none());
        }
        let copy = tempfile::tempfile().context("cannot keep standard input (see TMPDIR)")?;
        let spool = Arc::new(Spool { file: copy, end: OnceLock::new(), runs: AtomicUsize::new(0) });
        let filled = spool.clone();
        std::thread::spawn(move || {
            filled.end.set(io::copy(&mut file.take(MOST_PIPED_BYTES + 1), &mut &filled.file))
        });
        Ok(Self(Source::Pipe(spool)))
    }

    /// Its length. That of a pipe is known once a run has read it.
    pub fn bytes(&self) -> u64 {
        let length = |file: &File| file.metadata().map_or(0, |it| it.len());
        match &self.0 {
            Source::Nothing => 0,
            Source::File { file, start } => length(file).saturating_sub(*start),
            Source::Pipe(spool) => length(&spool.file),
        }
    }

    /// For one of several runs at once. A file is opened anew, which its owner may not allow.
    pub(crate) fn open_apart(&self) -> Result<Stdio> {
        let Source::File { file, start } = &self.0 else { return self.open() };
        let mut file = File::open(path_of(file))?;
        file.seek(SeekFrom::Start(*start))?;
        Ok(file.into())
    }

    /// For one run. The one before it must have ended.
    pub fn open(&self) -> Result<Stdio> {
        match &self.0 {
            Source::Nothing => Ok(Stdio::null()),
            Source::File { file, start } => {
                let mut file = file.try_clone()?;
                file.seek(SeekFrom::Start(*start))?;
                Ok(file.into())
            }
            Source::Pipe(spool) => spool.open(),
        }
    }
}

impl Spool {
    fn open(self: &Arc<Self>) -> Result<Stdio> {
        let copy = File::open(path_of(&self.file))?;
        let run = self.runs.fetch_add(1, Ordering::Relaxed) + 1;
        match self.end.get() {
            Some(Err(error)) => bail!("cannot keep standard input (see TMPDIR): {error}"),
            Some(&Ok(bytes)) if bytes > MOST_PIPED_BYTES => {
                bail!("standard input is a pipe of over 1 GiB; redirect it from a file")
            }
            Some(Ok(_)) => Ok(copy.into()),
            None => {
                let ((reader, writer), spool) = (io::pipe()?, self.clone());
                std::thread::spawn(move || spool.follow(run, copy, writer));
                Ok(reader.into())
            }
        }
    }

    fn follow(&self, run: usize, mut copy: File, mut program: PipeWriter) -> io::Result<()> {
        loop {
            let was_whole = self.end.get().is_some();
            io::copy(&mut copy, &mut program)?;
            if was_whole || self.runs.load(Ordering::Relaxed) - run >= MOST_COPIES {
                return Ok(());
            }
            std::thread::sleep(10 * POLL);
        }
    }
}
