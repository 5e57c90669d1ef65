//! What a job has done so far, kept in a folder of its own so that an earlier result stays whole, and
//! the same job can go on from there.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use heapsmith_synth::{Design, Target, generate};
use heapsmith_trace::{StagedFile, undivided, write_folder};
use serde::{Deserialize, Serialize};

use crate::tuning::files_in;
use crate::{Ceiling, Event, Gain};

/// Its name within the job's folder.
pub const UNFINISHED_FOLDER: &str = "unfinished";
const STATE_FILE: &str = "state.json";

/// What makes a job the same as an earlier one.
#[derive(Clone, Debug)]
pub struct Identity {
    /// Its options and its command, in any form.
    pub text: String,
    /// The files that it reads or runs.
    pub files: Vec<PathBuf>,
}

/// A regular file's path, length and time of change.
type Stamp = (String, u64, SystemTime);

fn stamp(path: &Path) -> Option<Stamp> {
    let found = fs::metadata(path).ok().filter(|it| it.is_file())?;
    Some((path.to_str()?.to_owned(), found.len(), found.modified().ok()?))
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct State {
    identity: String,
    files: Vec<Stamp>,
    /// By name, so that nothing else is ever removed.
    allocator_files: Vec<String>,
    pub recording_warnings: Vec<String>,
    pub ceiling: Option<Ceiling>,
    /// The names and the TOML of the designs to race, once there are any.
    starts: Vec<(String, String)>,
    /// For the latest design.
    pub reasons: Vec<String>,
    pub race: Option<Raced>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Raced {
    pub winner: String,
    pub gains: Vec<Gain>,
    pub time: Duration,
}

pub(crate) struct Unfinished {
    /// None if nothing is kept.
    folder: Option<PathBuf>,
    pub state: State,
}

fn traces_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("trace.") && name.ends_with(".hst")
    })
}

fn copy_traces(from: &Path, to: &Path) -> std::io::Result<()> {
    traces_in(from).try_for_each(|path| {
        let staged = StagedFile::create(&to.join(path.file_name().unwrap_or_default()))?;
        std::io::copy(&mut File::open(&path)?, &mut staged.file())?;
        staged.commit()
    })
}

fn state_in(folder: &Path) -> Option<State> {
    serde_json::from_slice(&fs::read(folder.join(STATE_FILE)).ok()?).ok()
}

/// Removes only what a job has put there.
pub(crate) fn remove(job_folder: &Path) {
    let folder = job_folder.join(UNFINISHED_FOLDER);
    if let Some(state) = state_in(&folder) {
        let names = state.allocator_files.iter().map(String::as_str).chain([STATE_FILE]);
        let own = names.filter_map(|name| Some(folder.join(Path::new(name).file_name()?)));
        traces_in(&folder).chain(own).for_each(|path| drop(fs::remove_file(path)));
        let _ = fs::remove_dir(folder);
    }
}

impl Unfinished {
    /// For before the program first runs, and changes any file.
    pub fn new(job_folder: &Path, identity: Option<&Identity>) -> Self {
        let state = identity.map(|Identity { text, files }| State {
            identity: text.clone(),
            files: files.iter().filter_map(|path| stamp(path)).collect(),
            ..State::default()
        });
        Self {
            folder: identity.map(|_| job_folder.join(UNFINISHED_FOLDER)),
            state: state.unwrap_or_default(),
        }
    }

    /// If the same job has left its traces, copies them into `work`, takes on its state and repeats its
    /// warnings. `input` stands for what is known of the job only once it has started.
    pub fn resume(&mut self, input: u64, work: &Path, notify: &dyn Fn(Event)) -> Result<bool> {
        self.state.identity += &format!(" <{input}");
        let Some(folder) = &self.folder else { return Ok(false) };
        let is_same = |it: &State| {
            it.identity == self.state.identity
                && it.files.iter().all(|file| self.state.files.contains(file))
        };
        let Some(state) = state_in(folder).filter(is_same) else { return Ok(false) };
        copy_traces(folder, work).with_context(|| format!("cannot read {}", folder.display()))?;
        self.state = state;
        notify(Event::Resumed);
        self.state.recording_warnings.iter().for_each(|it| notify(Event::Notice(it)));
        Ok(true)
    }

    /// Replaces what another job has left.
    pub fn keep_traces(&mut self, work: &Path) -> Result<()> {
        // A file that the program itself writes says nothing about the job.
        self.state.files.retain(|file| stamp(file.0.as_ref()).as_ref() == Some(file));
        self.keep(|folder| {
            remove(folder.parent().expect("it was joined to one"));
            anyhow::ensure!(
                fs::read_dir(folder).map_or(0, Iterator::count) == 0,
                "it has files that are not heapsmith's; move them, or choose another output"
            );
            fs::create_dir_all(folder)?;
            Ok(copy_traces(work, folder)?)
        })
    }

    pub fn starts(&self) -> Result<Vec<(String, Design)>> {
        self.state
            .starts
            .iter()
            .map(|(name, text)| Ok((name.clone(), Design::from_toml(text)?)))
            .collect()
    }

    pub fn keep_starts(&mut self, starts: &[(String, Design)]) -> Result<()> {
        self.state.starts =
            starts.iter().map(|(name, design)| (name.clone(), design.to_toml())).collect();
        self.keep_allocator(&starts[0].1, Target::Linux)
    }

    pub fn keep_allocator(&mut self, design: &Design, target: Target) -> Result<()> {
        if self.folder.is_none() {
            return Ok(());
        }
        let built = tempfile::tempdir().context("cannot make a temporary folder (see TMPDIR)")?;
        generate(design, target, built.path())?;
        let files = files_in(built.path())?;
        self.state.allocator_files.extend(files.iter().map(|(name, _)| name.clone()));
        self.keep(|folder| Ok(write_folder(folder, &files)?))
    }

    fn keep(&self, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let state = serde_json::to_vec_pretty(&self.state)?;
        undivided(|| write(folder).and_then(|()| Ok(write_folder(folder, &[(STATE_FILE, state)])?)))
            .with_context(|| format!("cannot write to {}", folder.display()))
    }
}
