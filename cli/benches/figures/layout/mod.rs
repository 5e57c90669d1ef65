//! What groups gain, on an input that they were not made from.

pub mod halo;
pub mod misses;
pub mod tiers;
pub mod times;

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use heapsmith_synth::LIBRARY_FILE;
use serde_json::Value;

use crate::support::{HEAPSMITH, output_of};
use crate::workloads::{Recorded, Workload};

pub const WORKLOADS: [Workload; 12] = [
    Workload::Sqlite,
    Workload::Redis,
    Workload::CPython,
    Workload::Xmllint,
    Workload::Xalan,
    Workload::Lua,
    Workload::Jq,
    Workload::Gawk,
    Workload::Povray,
    Workload::Dot,
    Workload::Cppcheck,
    Workload::Uncrustify,
];

/// With no timing, `Plain` and `Grouped` differ in nothing but the groups.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Made {
    Plain,
    Grouped,
    /// With groups too.
    Speed,
}

impl Made {
    /// It is generated on first use.
    fn folder(self, recorded: &Recorded) -> Result<PathBuf> {
        let options: &[&str] = match self {
            Self::Plain => &["--no-timing", "--no-groups"],
            Self::Grouped => &["--no-timing"],
            Self::Speed => &["--no-timing", "--goal", "speed"],
        };
        synth(recorded, &self.to_string(), options)
    }

    fn library(self, recorded: &Recorded) -> Result<PathBuf> {
        Ok(self.folder(recorded)?.join(LIBRARY_FILE))
    }
}

fn synth(recorded: &Recorded, name: &str, options: &[&str]) -> Result<PathBuf> {
    let folder = recorded.folder.path().join(name);
    if !folder.exists() {
        let mut command = Command::new(HEAPSMITH);
        output_of(
            command.arg("synth").arg(recorded.training()).args(options).arg("-o").arg(&folder),
        )?;
    }
    Ok(folder)
}

fn simulate<const COUNT: usize>(
    trace: PathBuf,
    machine: &str,
    allocators: [String; COUNT],
) -> Result<[Value; COUNT]>
where
    [Value; COUNT]: serde::de::DeserializeOwned,
{
    let mut command = Command::new(HEAPSMITH);
    command.arg("compare").arg(trace).args(["--no-timing", "--json", "--machine", machine]);
    command.args(allocators.map(|name| format!("--allocators={name}")));
    let mut found: Value = serde_json::from_str(&output_of(&mut command)?)?;
    let results: [Value; COUNT] = serde_json::from_value(found["results"].take())?;
    for result in &results {
        anyhow::ensure!(result["failure"].is_null(), "an allocator gave up: {result}");
    }
    Ok(results)
}
