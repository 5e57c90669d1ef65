//! `heapsmith synth`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use heapsmith_reports::{
    bare_design_text, command_line, design_reasons, design_text, heap_size_text, layout_text,
    search_text,
};
use heapsmith_simulator::Basis;
use heapsmith_synth::{
    Design, Goal, HeapSize, LIBRARY_FILE, Layout, Program, Race, Search, Target, Wishes,
    check_folder, generate_for,
};
use heapsmith_trace::Trace;

use crate::arguments::{self, LayoutArguments, SearchArguments, SynthArguments};
use crate::progress::with_progress;
use crate::{layout, print};

/// A design, and how it was chosen.
pub struct Made {
    pub design: Design,
    /// All that there is to say.
    story: String,
    pub reasons: Vec<String>,
    pub layout: Option<String>,
}

impl From<Design> for Made {
    fn from(design: Design) -> Self {
        Self { design, story: String::new(), reasons: Vec::new(), layout: None }
    }
}

pub fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

/// Fails unless each trace shows its program's heap.
pub fn require_heaps(traces: &[Trace]) -> Result<()> {
    for trace in traces {
        if let Some(reason) = trace.why_it_misses_the_heap()? {
            bail!("{} does not show a program's heap: {reason}", trace.path().display());
        }
    }
    Ok(())
}

fn target(arguments: &SynthArguments) -> Target {
    match arguments.target {
        arguments::Target::Linux => Target::Linux,
        arguments::Target::Freestanding => Target::Freestanding,
        arguments::Target::Unikraft => Target::Unikraft,
    }
}

pub fn run(arguments: &SynthArguments) -> Result<()> {
    let (Made { design, story, .. }, target) = (make(arguments)?, target(arguments));
    let summary =
        if target == Target::Linux { design_text(&design) } else { bare_design_text(&design) };
    print(&format!(
        "Generated {}: {summary}.\n{story}{}{}\n",
        arguments.output.display(),
        layout::usage(&design, &arguments.output)?,
        usage(target, arguments)?
    ))
}

/// Chooses the design, and writes its files.
pub fn make(arguments: &SynthArguments) -> Result<Made> {
    crate::out_of_memory::end_with_an_error();
    let target = target(arguments);
    let (designs, traces): (Vec<PathBuf>, Vec<PathBuf>) =
        arguments.inputs.iter().cloned().partition(|path| has_extension(path, "toml"));
    let stored = designs
        .first()
        .map(|path| stored_design(path, designs.len() - 1, traces.len(), arguments))
        .transpose()?;
    let mut traces = arguments.reading.open_all(&traces)?;
    let learnt_from = traces.len();
    check_folder(&arguments.output, target)?;
    let layout = layout::wishes(&arguments.layout, target, &traces)?.filter(|_| stored.is_none());
    traces.extend(arguments.reading.open_all(&arguments.search.held_out)?);
    require_heaps(&traces)?;
    let is_new = stored.is_none();
    let mut made = match (stored, target) {
        (Some(design), _) => Made::from(design),
        (None, Target::Linux) => search(&traces, learnt_from, arguments)?,
        (None, _) => {
            let SearchArguments { held_out, peers, finalist, .. } = &arguments.search;
            ensure!(
                (held_out.is_empty() || layout.is_some()) && peers.is_empty() && finalist.is_none(),
                "only --target linux has a search, for --held-out, --peers or --finalist"
            );
            wishes(arguments).usual_design(&traces[..learnt_from])?.into()
        }
    };
    if let Some(wishes) = layout {
        let (traces, held_out) = traces.split_at(learnt_from);
        let layout = with_progress(|progress| {
            Layout::search(&made.design, traces, held_out, &wishes, &|done| {
                progress("grouping", done)
            })
        })?;
        made.story += made.layout.insert(layout_text(&layout, &wishes));
        made.design = layout.design;
    }
    if is_new {
        made.design.programs = Program::all_in(&traces)?;
    }
    if target != Target::Linux && !traces.is_empty() {
        let size = HeapSize::of(&made.design, &traces)?;
        keep_to_limit(size.needed_bytes, arguments)?;
        let peak_live_bytes = traces.iter().map(|trace| trace.summary().peak_live_bytes).max();
        made.story += &(heap_size_text(size, peak_live_bytes.unwrap_or(0)) + "\n");
    }
    generate_for(&made.design, target, &arguments.output)?;
    Ok(made)
}

fn stored_design(
    path: &Path,
    other_designs: usize,
    traces: usize,
    arguments: &SynthArguments,
) -> Result<Design> {
    let SynthArguments { goal, max_heap, alignment, search, target, harden, .. } = arguments;
    let is_sized = traces > 0 && !matches!(target, arguments::Target::Linux);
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
    ensure!(
        !harden || design.hardened || written != Some(std::fs::canonicalize(path)?),
        "--harden would rewrite {}; set `hardened = true` in it, or choose another folder",
        path.display()
    );
    design.hardened |= harden;
    Ok(design)
}

fn wishes(arguments: &SynthArguments) -> Wishes {
    let mut wishes = Wishes::default();
    wishes.goal = match (arguments.goal, arguments.max_heap) {
        (Some(arguments::Goal::Speed), _) => Goal::Speed,
        (None, Some(_)) if matches!(arguments.target, arguments::Target::Linux) => Goal::Speed,
        (Some(arguments::Goal::Memory), _) => Goal::Memory,
        _ => Goal::Balanced,
    };
    wishes.max_heap_bytes = arguments.max_heap.map(|size| size.as_u64());
    wishes.alignment = arguments.alignment.unwrap_or(wishes.alignment);
    (wishes.hardened, wishes.seed) = (arguments.harden, arguments.search.seed.unwrap_or(0));
    wishes
}

fn keep_to_limit(bytes: u64, arguments: &SynthArguments) -> Result<()> {
    let limit = arguments.max_heap.unwrap_or(ByteSize(u64::MAX));
    ensure!(
        bytes <= limit.as_u64(),
        "the design needs {bytes} bytes ({}), which is over the --max-heap of {}",
        ByteSize(bytes),
        limit.as_u64()
    );
    Ok(())
}

/// The held-out traces come last.
fn search(traces: &[Trace], learnt_from: usize, arguments: &SynthArguments) -> Result<Made> {
    let (given, wishes) = (&arguments.search, wishes(arguments));
    let is_timed = !given.no_timing && given.finalist.is_none();
    let mut peers = if is_timed {
        heapsmith_simulator::Lineup::named(&given.peers, Design::contender)?.contenders
    } else {
        Default::default()
    };
    let model = peers
        .iter()
        .find(|peer| peer.basis() != Basis::Measured)
        .filter(|_| !given.peers.is_empty());
    if let Some(model) = model {
        bail!("{} is a model, and only real allocators can be timed as --peers", model.name());
    }
    peers.retain(|peer| peer.basis() == Basis::Measured);

    let search = with_progress(|progress| {
        let (traces, held_out) = traces.split_at(learnt_from);
        Search::run(traces, held_out, &wishes, &|done| progress("searching", done))
    })?;
    let race = is_timed
        .then(|| with_progress(|progress| Race::run(&search.finalists, &peers, traces, progress)))
        .transpose()?;
    let chosen = given
        .finalist
        .map(|number| number.get() - 1)
        .or(race.as_ref().map(|race| race.winner(&wishes)))
        .unwrap_or(0);
    let finalist = search.finalists.get(chosen).with_context(|| {
        format!("there is no finalist {}, only {}", chosen + 1, search.finalists.len())
    })?;
    let measured_bytes = race.as_ref().map_or(0, |race| race.finalists[chosen].peak_bytes);
    keep_to_limit(finalist.estimate.peak_bytes.max(measured_bytes), arguments)?;
    Ok(Made {
        story: search_text(&search, race.as_ref(), chosen, &wishes),
        reasons: design_reasons(&search, chosen),
        ..finalist.design.clone().into()
    })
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
