//! The allocators that `synth` makes from the training traces, each made once in a run.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use heapsmith_synth::LIBRARY_FILE;
use tempfile::TempDir;

use crate::support::{HEAPSMITH, output_of};
use crate::workloads::{Recorded, Workload};

#[derive(Clone, Copy, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Variant {
    Balanced,
    Speed,
    Memory,
    Hardened,
}

impl Variant {
    fn options(self) -> &'static [&'static str] {
        match self {
            Self::Balanced => &["--goal", "balanced"],
            Self::Speed => &["--goal", "speed"],
            Self::Memory => &["--goal", "memory"],
            Self::Hardened => &["--goal", "balanced", "--harden"],
        }
    }
}

#[derive(Clone)]
pub struct Generated {
    pub library: PathBuf,
    /// What `synth` took.
    pub seconds: f64,
}

pub struct Generator {
    folder: TempDir,
    made: HashMap<(Workload, Variant), Generated>,
}

impl Generator {
    pub fn new() -> Result<Self> {
        Ok(Self { folder: TempDir::new()?, made: HashMap::new() })
    }

    pub fn get(&mut self, recorded: &Recorded, variant: Variant) -> Result<Generated> {
        let key = (recorded.workload, variant);
        if let Some(generated) = self.made.get(&key) {
            return Ok(generated.clone());
        }
        let folder = self.folder.path().join(format!("{}-{variant}", recorded.workload));
        let mut synth = Command::new(HEAPSMITH);
        synth.arg("synth").arg(recorded.training()).args(variant.options()).arg("-o").arg(&folder);
        let start = Instant::now();
        output_of(&mut synth)?;
        let generated = Generated {
            library: folder.join(LIBRARY_FILE),
            seconds: start.elapsed().as_secs_f64(),
        };
        self.made.insert(key, generated.clone());
        Ok(generated)
    }
}
