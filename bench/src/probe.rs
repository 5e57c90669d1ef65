//! The Rust end of `c/probe.c`: which process of a run matters, and what it has loaded.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use heapsmith_runner::{POLL, descendants_of, memory_file, memory_file_with, path_of};
use heapsmith_sites::Binary;

use crate::meter::Meter;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/probe"));
/// Of CPU time. A process with less may have been seen before its libraries were loaded.
const LEAST_TICKS: u64 = 2;

/// For one run.
pub(crate) struct Probe {
    library: File,
    log: File,
}

/// Of the process that matters.
#[derive(Default)]
pub(crate) struct Sighting {
    pub program: Option<PathBuf>,
    /// The file that has `malloc`, and each other way into an allocator. Empty if the probe did not
    /// get into the program.
    pub functions: BTreeMap<String, PathBuf>,
    pub libraries: BTreeSet<PathBuf>,
}

struct Entry<'a> {
    kind: &'a OsStr,
    program: &'a Path,
    name: &'a OsStr,
    file: &'a Path,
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

    /// Judges by the process that takes the most CPU time during `run`, or in a very short run by the
    /// last. `first` is the command's own program.
    pub fn watch<T>(
        &self,
        meter: &Meter,
        first: &Path,
        run: impl FnOnce() -> T,
    ) -> Result<(T, Sighting)> {
        let has_ended = AtomicBool::new(false);
        let (outcome, busiest) = std::thread::scope(|scope| {
            let watcher = scope.spawn(|| busiest_program(meter, &has_ended));
            let outcome = run();
            has_ended.store(true, Ordering::Release);
            (outcome, watcher.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let log = std::fs::read(path_of(&self.log))?;
        let fields: Vec<&OsStr> = log.split(|&byte| byte == 0).map(OsStr::from_bytes).collect();
        let entries: Vec<Entry> = (fields.as_chunks().0.iter())
            .map(|&[kind, program, name, file]| Entry {
                kind,
                program: program.as_ref(),
                name,
                file: file.as_ref(),
            })
            .collect();
        let program = busiest.or_else(|| last_program(&entries)).or_else(|| located(first));
        Ok((outcome, sighting(program, &entries)))
    }
}

fn located(program: &Path) -> Option<PathBuf> {
    which::which(program).ok()?.canonicalize().ok()
}

fn last_program(entries: &[Entry]) -> Option<PathBuf> {
    entries.iter().rev().find_map(|entry| match entry.kind.as_bytes() {
        b"start" => Some(entry.program.to_owned()),
        b"launch" => located(entry.file).filter(|file| Binary::open(file).is_some()),
        _ => None,
    })
}

/// If the program started several times, the last counts.
fn sighting(program: Option<PathBuf>, entries: &[Entry]) -> Sighting {
    let mut found = Sighting::default();
    for entry in entries.iter().filter(|entry| Some(entry.program) == program.as_deref()) {
        match entry.kind.as_bytes() {
            b"start" | b"symbol" => {
                found.functions.insert(entry.name.display().to_string(), entry.file.to_owned());
            }
            b"module" => {
                found.libraries.insert(entry.file.to_owned());
            }
            _ => {}
        }
    }
    Sighting { program, ..found }
}

fn busiest_program(meter: &Meter, has_ended: &AtomicBool) -> Option<PathBuf> {
    let mut latest: HashMap<i32, (u64, PathBuf)> = HashMap::new();
    while !has_ended.load(Ordering::Acquire) {
        for process in meter.process_id().into_iter().flat_map(descendants_of) {
            if let (Ok(stat), Ok(program)) = (process.stat(), process.exe()) {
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
