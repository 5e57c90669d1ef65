//! `heapsmith synth`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use heapsmith_reports::{bare_design_text, command_line, design_text, heap_size_text};
use heapsmith_synth::{Design, Goal, HeapSize, LIBRARY_FILE, Profile, Target, generate_for};

use crate::arguments::{self, SynthArguments};
use crate::print;

pub fn run(arguments: &SynthArguments) -> Result<()> {
    let target = match arguments.target {
        arguments::Target::Linux => Target::Linux,
        arguments::Target::Freestanding => Target::Freestanding,
        arguments::Target::Unikraft => Target::Unikraft,
    };
    let is_design = |path: &PathBuf| {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
    };
    let (designs, traces): (Vec<PathBuf>, Vec<PathBuf>) =
        arguments.inputs.iter().cloned().partition(is_design);
    if let Some(path) = designs.first() {
        let alone = designs.len() == 1
            && (traces.is_empty() || target != Target::Linux)
            && arguments.goal.is_none();
        ensure!(
            alone,
            "{} is a finished design, so it takes no other input and no --goal",
            path.display()
        );
    }
    let traces = arguments.reading.open_all(&traces)?;
    let design = match designs.first() {
        Some(path) => Design::load(path)?,
        None => {
            let goal = match arguments.goal {
                None | Some(arguments::Goal::Balanced) => Goal::Balanced,
                Some(arguments::Goal::Speed) => Goal::Speed,
                Some(arguments::Goal::Memory) => Goal::Memory,
            };
            Design::optimise(&Profile::of(&traces)?, goal)
        }
    };
    let needs_size = target != Target::Linux && !traces.is_empty();
    let heap_size = needs_size.then(|| HeapSize::of(&design, &traces)).transpose()?;
    generate_for(&design, target, &arguments.output)?;

    let summary =
        if target == Target::Linux { design_text(&design) } else { bare_design_text(&design) };
    let peak_live_bytes =
        traces.iter().map(|trace| trace.summary().peak_live_bytes).max().unwrap_or(0);
    let heap =
        heap_size.map(|size| heap_size_text(size, peak_live_bytes) + "\n").unwrap_or_default();
    print(&format!(
        "Generated {}: {summary}.\n{heap}{}\n",
        arguments.output.display(),
        usage(target, arguments)?
    ))
}

fn usage(target: Target, arguments: &SynthArguments) -> Result<String> {
    let folder = std::fs::canonicalize(&arguments.output)?;
    let library = folder.join(LIBRARY_FILE).display().to_string();
    let folder = command_line(&[folder.display().to_string()]);
    Ok(match target {
        Target::Freestanding => format!("Compile {folder}/heapsmith_alloc.c in, and give it memory with heapsmith_init."),
        Target::Unikraft if library.contains([' ', ':']) => {
            "Unikraft's L= cannot name a path with a space or colon, so move the folder before you add it.".to_owned()
        }
        Target::Unikraft => format!("Add {folder} to Unikraft's external libraries (L=), as its README.md shows."),
        _ if library.contains([' ', ':']) => {
            "LD_PRELOAD cannot name a path with a space or colon, so move the library before you preload it.".to_owned()
        }
        _ => format!("Run on it with: LD_PRELOAD={} PROGRAM", command_line(&[library])),
    })
}
