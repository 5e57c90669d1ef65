//! The allocators that `synth` generates from the training traces, each once in a run.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use heapsmith_simulator::Contender;
use heapsmith_synth::LIBRARY_FILE;
use tempfile::TempDir;

use crate::commands::{heapsmith, measure};
use crate::workloads::Recorded;

/// A name for the tables, and the options of `synth`.
pub type Variant<'a> = (&'static str, &'a [&'a str]);

pub const BALANCED: Variant = ("balanced", &["--goal", "balanced"]);

#[derive(Clone)]
pub struct Generated {
    pub name: &'static str,
    pub folder: PathBuf,
    /// What `synth` took.
    pub seconds: f64,
}

impl Generated {
    pub fn contender(&self) -> Result<Contender> {
        Contender::library(self.name, &self.folder.join(LIBRARY_FILE))
    }

    pub fn design(&self) -> PathBuf {
        self.folder.join("design.toml")
    }
}

pub struct Generator {
    folder: TempDir,
    /// By the recording's home and the variant's name.
    done: HashMap<(PathBuf, &'static str), Generated>,
}

impl Generator {
    pub fn new() -> Result<Self> {
        Ok(Self { folder: TempDir::new()?, done: HashMap::new() })
    }

    pub fn get(&mut self, recorded: &Recorded, (name, options): Variant) -> Result<Generated> {
        let key = (recorded.home.clone(), name);
        if !self.done.contains_key(&key) {
            let folder = self.folder.path().join(self.done.len().to_string());
            let mut synth = Command::new(heapsmith());
            synth.arg("synth").arg(recorded.training()).args(options).arg("-o").arg(&folder);
            let seconds = measure(&synth)?.seconds;
            self.done.insert(key.clone(), Generated { name, folder, seconds });
        }
        Ok(self.done[&key].clone())
    }
}
