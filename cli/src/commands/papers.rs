//! `heapsmith generate` and `heapsmith reproduce`.

use anyhow::{Context, Result, ensure};
use heapsmith_papers::{Experiment, Lab, Workload};
use heapsmith_reports::{findings_json, findings_text};

use crate::arguments::{GenerateArguments, ReproduceArguments};
use crate::output::folder::Folder;
use crate::output::{print, tell};

pub fn generate(arguments: &GenerateArguments) -> Result<()> {
    let mut workload = Workload::new(arguments.pattern);
    workload.threads = arguments.threads;
    workload.count = arguments.count;
    workload.size = arguments.size.map(|size| size.as_u64());
    workload.align = arguments.align.map(|align| align.as_u64());
    workload.rounds = arguments.rounds;
    workload.seed = arguments.seed;
    workload.mappings = arguments.mappings;
    let summary = workload.write(&arguments.output)?;
    let (count, things) = if arguments.mappings {
        (summary.mappings, "mappings")
    } else {
        (summary.calls(), "calls")
    };
    tell(&format!("wrote {count} {things} to {}", arguments.output.display()));
    Ok(())
}

/// An experiment that cannot run does not keep the others from it.
pub fn reproduce(arguments: &ReproduceArguments) -> Result<()> {
    let folder = Folder::new(arguments.output.as_deref())?;
    let lab = Lab::new(&std::env::current_exe()?, folder.path())?;
    let is_chosen = |experiment: &Experiment| {
        arguments.experiments.is_empty() || arguments.experiments.contains(experiment)
    };
    let (mut done, mut failed) = (Vec::new(), Vec::new());
    for experiment in Experiment::all().filter(is_chosen) {
        match experiment.run(&lab).with_context(|| experiment.to_string()) {
            Ok(findings) if arguments.json => done.push((experiment, findings)),
            Ok(findings) => print(&findings_text(experiment, &findings))?,
            Err(error) => failed.push(format!("{error:#}")),
        }
    }
    if arguments.json {
        print(&findings_json(&done))?;
    }
    ensure!(failed.is_empty(), "{}", failed.join("; "));
    Ok(())
}
