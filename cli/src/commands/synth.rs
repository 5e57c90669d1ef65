//! `heapsmith synth`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use heapsmith_reports::synthesis_text;
use heapsmith_simulator::Machine;
use heapsmith_synth::{
    Design, Identity, LayoutOptions, Request, Requirements, Selection, Synthesis, Target,
    check_folder, generate,
};

use crate::arguments::{self, Contexts, LayoutArguments, SearchArguments, SynthArguments};
use crate::output::print;
use crate::output::progress::with_progress;
use crate::process::out_of_memory;

pub fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

pub fn run(arguments: &SynthArguments) -> Result<()> {
    out_of_memory::end_with_an_error();
    let SynthArguments { inputs, output, search, reading, .. } = arguments;
    let (designs, traces): (Vec<PathBuf>, Vec<PathBuf>) =
        inputs.iter().cloned().partition(|path| has_extension(path, "toml"));
    let stored = (designs.first())
        .map(|path| stored_design(path, designs.len() - 1, traces.len(), arguments))
        .transpose()?;
    let open = |paths| arguments.processes.whole_programs(reading.open_all(paths)?);
    let (traces, requirements) = (open(&traces)?, requirements(arguments, stored.as_ref()));
    let target = requirements.target;
    check_folder(output, target)?;
    let synthesis = if let Some(design) = stored {
        Synthesis::of(design, &requirements, &traces)?
    } else {
        let layout = layout_options(&arguments.layout)?;
        let request = Request { requirements, selection: selection(search), layout };
        let held_out = open(&search.held_out)?;
        with_progress(|progress| request.run(traces, held_out, progress))?
    };
    generate(&synthesis.design, target, output)?;
    print(&synthesis_text(&synthesis, output, &output.canonicalize()?))
}

fn requirements(arguments: &SynthArguments, stored: Option<&Design>) -> Requirements {
    let target = match arguments.target {
        // The two libraries have one name, so nothing would show that it had changed its kind.
        None if stored.is_some_and(|it| it.target == Target::ElfLoader) => Target::ElfLoader,
        None | Some(arguments::Target::Linux) => Target::Linux,
        Some(arguments::Target::Freestanding) => Target::Freestanding,
        Some(arguments::Target::Unikraft) => Target::Unikraft,
        Some(arguments::Target::ElfLoader) => Target::ElfLoader,
    };
    let max_heap_bytes = arguments.max_heap.map(|size| size.as_u64());
    let mut requirements = Requirements::new(arguments.goal, max_heap_bytes, target);
    requirements.alignment = arguments.alignment.unwrap_or(requirements.alignment);
    requirements.hardened = arguments.harden;
    requirements.seed = arguments.search.seed.unwrap_or(requirements.seed);
    requirements
}

fn selection(given: &SearchArguments) -> Selection {
    match given.finalist {
        Some(number) => Selection::Finalist(number.get() - 1),
        None if given.no_timing => Selection::Estimate,
        None => Selection::Race(given.peers.clone()),
    }
}

fn layout_options(given: &LayoutArguments) -> Result<LayoutOptions> {
    let is_implied = given.pool.is_empty() && (given.contexts.is_some() || given.machine.is_some());
    let mut options = LayoutOptions::default();
    options.searches = (given.no_groups || given.groups || is_implied).then_some(!given.no_groups);
    options.pools = given.pool.clone();
    options.dram_bytes = given.dram.map(|size| size.as_u64());
    options.identity = given.contexts.map(|contexts| match contexts {
        Contexts::Addresses => Identity::Addresses,
        Contexts::Marks => Identity::Marks,
    });
    options.machine = Machine::parse(given.machine.as_deref().unwrap_or("generic"))?;
    Ok(options)
}

fn stored_design(
    path: &Path,
    other_designs: usize,
    traces: usize,
    arguments: &SynthArguments,
) -> Result<Design> {
    let SynthArguments { goal, max_heap, alignment, search, harden, .. } = arguments;
    let is_sized = traces > 0 && !requirements(arguments, None).target.is_hosted();
    ensure!(
        other_designs == 0 && (traces == 0 || is_sized) && goal.is_none(),
        "{} is a finished design, so it takes no other input and no --goal",
        path.display()
    );
    ensure!(
        alignment.is_none()
            && arguments.layout == LayoutArguments::default()
            && (max_heap.is_none() || is_sized)
            && *search
                == SearchArguments { no_timing: search.no_timing, ..SearchArguments::default() },
        "{} is a finished design, so it takes no --alignment, --max-heap or option of the search or the layout",
        path.display()
    );
    let mut design = Design::load(path)?;
    let written = std::fs::canonicalize(arguments.output.join("design.toml")).ok();
    let is_in_place = written == Some(std::fs::canonicalize(path)?);
    ensure!(
        !harden || design.hardened || !is_in_place,
        "--harden would rewrite {}; set `hardened = true` in it, or choose another folder",
        path.display()
    );
    design.hardened |= harden;
    if !is_in_place {
        design.target = requirements(arguments, Some(&design)).target;
    }
    Ok(design)
}
