//! What the command line asks for.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use strum::IntoEnumIterator;

use crate::workloads::Workload;

const TIME_PER_PROGRAM: Duration = Duration::from_secs(32);

pub struct Options {
    parts: Vec<String>,
    workloads: Vec<Workload>,
    pub more_peers: Vec<PathBuf>,
    pub android_log: Option<PathBuf>,
    pub time_per_program: Duration,
}

impl Options {
    pub fn parse(arguments: &[String], known_parts: &[&str]) -> Result<Self> {
        let mut options = Self {
            parts: Vec::new(),
            workloads: Vec::new(),
            more_peers: Vec::new(),
            android_log: None,
            time_per_program: TIME_PER_PROGRAM,
        };
        for word in arguments {
            match (word.split_once(':'), word.parse()) {
                (Some(("lib", path)), _) => options.more_peers.push(path.into()),
                (Some(("android", path)), _) => options.android_log = Some(path.into()),
                (Some(("seconds", number)), _) => {
                    let seconds =
                        number.parse().with_context(|| format!("`{word}` needs a number"))?;
                    options.time_per_program = Duration::try_from_secs_f64(seconds)?;
                }
                (_, Ok(workload)) => options.workloads.push(workload),
                _ if known_parts.contains(&word.as_str()) => options.parts.push(word.clone()),
                _ => {
                    let workloads: Vec<_> = Workload::iter().map(|one| one.to_string()).collect();
                    bail!(
                        "`{word}` is none of the parts {known_parts:?} or workloads {workloads:?}"
                    )
                }
            }
        }
        ensure!(
            options.android_log.is_some() || !options.workloads.contains(&Workload::Android),
            "the android workload needs its log, as android:PATH"
        );
        Ok(options)
    }

    pub fn wants(&self, part: &str) -> bool {
        self.parts.is_empty() || self.parts.iter().any(|named| named == part)
    }

    pub fn includes(&self, workload: Workload) -> bool {
        self.workloads.is_empty() || self.workloads.contains(&workload)
    }
}
