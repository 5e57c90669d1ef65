//! Finds out whose `malloc` a program really runs on. The loader ignores a preload that fails, a
//! wrapper may drop it, and a program's own `malloc` comes before it.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use heapsmith_runner::{POLL, memory_file, memory_file_with, path_of, session_members};

use crate::meter::Meter;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/probe"));
/// Of CPU time. A process with less may have been seen before its libraries were loaded.
const LEAST_TICKS: u64 = 2;

/// The Rust end of `c/probe.c`, for one run.
pub(crate) struct Probe {
    library: File,
    log: File,
}

pub(crate) enum Provider {
    /// The file that has the `malloc` in use.
    File(PathBuf),
    /// The probe did not get into this program, or into any.
    Unreached(Option<PathBuf>),
}

impl Probe {
    pub fn new() -> Result<Self> {
        let library = memory_file_with("heapsmith-probe", LIBRARY);
        let library = library.context("cannot unpack the probe")?;
        Ok(Self { library, log: memory_file("heapsmith-providers")? })
    }

    /// To preload before all others.
    pub fn library(&self) -> PathBuf {
        path_of(&self.library)
    }

    pub fn setting(&self) -> OsString {
        format!("HEAPSMITH_PROBE={}", path_of(&self.log).display()).into()
    }

    /// Judges by the process that takes the most CPU time during `run`, or in a very short run by the last.
    pub fn watch<T>(&self, meter: &Meter, run: impl FnOnce() -> T) -> Result<(T, Provider)> {
        let has_ended = AtomicBool::new(false);
        let (outcome, busiest) = std::thread::scope(|scope| {
            let watcher = scope.spawn(|| busiest_program(meter, &has_ended));
            let outcome = run();
            has_ended.store(true, Ordering::Release);
            (outcome, watcher.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let log = std::fs::read(path_of(&self.log))?;
        let names: Vec<&Path> =
            log.split(|&byte| byte == 0).map(|name| Path::new(OsStr::from_bytes(name))).collect();
        let is_meant =
            |entry: &&[&Path]| busiest.as_ref().is_none_or(|program| program == entry[0]);
        let provider = names.chunks_exact(2).rfind(is_meant).map(|entry| entry[1].to_owned());
        Ok((outcome, provider.map_or(Provider::Unreached(busiest), Provider::File)))
    }
}

fn busiest_program(meter: &Meter, has_ended: &AtomicBool) -> Option<PathBuf> {
    let mut latest: HashMap<i32, (u64, PathBuf)> = HashMap::new();
    while !has_ended.load(Ordering::Acquire) {
        let session = meter.session();
        for process in session.into_iter().flat_map(session_members) {
            if let (Ok(stat), Ok(program)) = (process.stat(), process.exe())
                && Some(process.pid) != session
            {
                latest.insert(process.pid, (stat.utime + stat.stime, program));
            }
        }
        std::thread::sleep(2 * POLL);
    }
    latest
        .into_values()
        .max()
        .filter(|(ticks, _)| *ticks >= LEAST_TICKS)
        .map(|(_, program)| program)
}

impl Provider {
    /// Why a preloaded library is not this one.
    pub fn excuse(&self) -> String {
        match self {
            Self::File(file) => {
                format!("it did not take over: malloc is that of {}", file.display())
            }
            Self::Unreached(program) => format!(
                "it did not take over: {} is static, or was started without LD_PRELOAD or as another user",
                program.as_ref().map_or("the program".into(), |path| path.display().to_string())
            ),
        }
    }
}
