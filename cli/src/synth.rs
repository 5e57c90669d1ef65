//! `heapsmith synth`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use heapsmith_reports::{command_line, design_text};
use heapsmith_synth::{Design, Goal, LIBRARY_FILE, Profile, generate};

use crate::arguments::{self, SynthArguments};
use crate::print;

pub fn run(arguments: &SynthArguments) -> Result<()> {
    let is_design = |path: &&PathBuf| {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
    };
    let design = match arguments.inputs.iter().find(is_design) {
        Some(path) => {
            let alone = arguments.inputs.len() == 1 && arguments.goal.is_none();
            ensure!(
                alone,
                "{} is a finished design, so it takes no other input and no --goal",
                path.display()
            );
            Design::load(path)?
        }
        None => {
            let goal = match arguments.goal {
                None | Some(arguments::Goal::Balanced) => Goal::Balanced,
                Some(arguments::Goal::Speed) => Goal::Speed,
                Some(arguments::Goal::Memory) => Goal::Memory,
            };
            Design::optimise(&Profile::of(&arguments.reading.open_all(&arguments.inputs)?)?, goal)
        }
    };
    generate(&design, &arguments.output)?;

    let library = std::fs::canonicalize(arguments.output.join(LIBRARY_FILE))?.display().to_string();
    let usage = if library.contains([' ', ':']) {
        "LD_PRELOAD cannot name a path with a space or colon, so move the library before you preload it.".to_owned()
    } else {
        format!("Run on it with: LD_PRELOAD={} PROGRAM", command_line(&[library]))
    };
    print(&format!(
        "Generated {}: {}.\n{usage}\n",
        arguments.output.display(),
        design_text(&design)
    ))
}
