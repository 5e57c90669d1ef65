//! The steps from traces to a design, in order: profile and search, race, layout, kind, and heap size.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use heapsmith_simulator::{Basis, Contender, Lineup, Machine, Progress};
use heapsmith_trace::{LEAST_CALLS, Share, Trace};

use crate::layout::has_accesses;
use crate::replay::calls::Calls;
use crate::replay::estimator::Estimator;
use crate::{
    Design, HeapSize, Kinds, Layout, LayoutOptions, Program, Race, Requirements, Search, Target,
};

/// How to choose among the finalists of the search.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    /// Time them beside the peers in these lists of names, or with no list beside those installed.
    Race(Vec<String>),
    /// Take the estimator's choice, which is the same on every run.
    Estimate,
    /// Take the one at this index.
    Finalist(usize),
}

/// What to design.
#[derive(Clone, Debug)]
pub struct Request {
    /// What the design must do well.
    pub requirements: Requirements,
    /// Only finalists for Linux can be timed.
    pub selection: Selection,
    /// Which objects may get spans of their own.
    pub layout: LayoutOptions,
}

/// A search, and the finalist that was taken from it.
#[derive(Clone, Debug)]
pub struct Selected {
    /// The finalists, with their estimates.
    pub search: Search,
    /// Their timing, if they were timed.
    pub race: Option<Race>,
    /// The index of the one that was taken.
    pub chosen: usize,
}

/// A design, with what each step that led to it found.
#[derive(Clone, Debug)]
pub struct Synthesis {
    /// Ready for [`generate`](crate::generate).
    pub design: Design,
    /// What it was held to.
    pub requirements: Requirements,
    /// The traces that it was made from, and what each stands for.
    pub processes: Vec<(PathBuf, Share)>,
    /// For a new design.
    pub selected: Option<Selected>,
    /// If groups were asked for, or long-lived objects got one.
    pub layout: Option<Layout>,
    /// If accesses were there to judge changes of kind. Those taken are the design's `choices`.
    pub kinds: Option<Kinds>,
    /// Designs that only real runs can tell apart, each with a name. The first has no groups that only
    /// the simulated caches speak for, and the names say how the others differ from it.
    pub starts: Vec<(String, Design)>,
    /// For a target that is given its memory, if there were traces.
    pub heap_size: Option<HeapSize>,
}

/// Fails unless the traces of each program show its heap. Short workers may do so only together.
pub fn require_heaps(traces: &[Trace]) -> Result<()> {
    for trace in traces.iter().filter(|trace| trace.share().leads) {
        trace.require_whole("a design")?;
        let workers_calls = trace.share().program_calls.saturating_sub(trace.summary().calls());
        if let Some(reason) =
            trace.why_it_misses_the_heap()?.filter(|_| workers_calls < LEAST_CALLS)
        {
            bail!("{} does not show a program's heap: {reason}", trace.path().display());
        }
    }
    Ok(())
}

/// Groups go by counts of calls and misses, which would overrate a worker that stands for little.
fn busy_ones(traces: &[Trace]) -> Result<Vec<Trace>> {
    const LEAST_SHARE: f64 = 0.05;
    let busy = traces.iter().filter(|trace| trace.share().calls >= LEAST_SHARE);
    Ok(busy.map(Trace::try_clone).collect::<Result<_, _>>()?)
}

fn keep_to_limit(bytes: u64, requirements: &Requirements) -> Result<()> {
    let limit = requirements.max_heap_bytes.unwrap_or(u64::MAX);
    ensure!(
        bytes <= limit,
        "the design needs {bytes} bytes ({}), which is over the --max-heap of {limit}",
        ByteSize(bytes)
    );
    Ok(())
}

/// The estimate is of a roomy heap, and one that is just that large can be a little too small.
fn first_that_fits(search: &Search, traces: &[Trace]) -> Result<usize> {
    for (index, finalist) in search.finalists.iter().enumerate() {
        if finalist.design.keeps_to_limit(traces)? {
            return Ok(index);
        }
    }
    Ok(0)
}

fn peers_named(lists: &[String]) -> Result<Vec<Contender>> {
    let lineup = Lineup::named(lists, Design::contender)?;
    match lineup.contenders.iter().find(|peer| peer.basis() != Basis::Measured) {
        Some(model) if !lists.is_empty() => {
            bail!("{} is a model, and only real allocators can be timed as --peers", model.name())
        }
        _ => Ok(lineup.real().collect()),
    }
}

/// Groups are made for one finalist's classes, so the others cannot take its place then.
fn starts<'a>(
    plain: &'a Design,
    layout: Option<&'a Layout>,
    selected: &'a Selected,
) -> Vec<(String, &'a Design)> {
    let first = layout.map_or(plain, |layout| &layout.unsimulated);
    let groups = layout.into_iter().flat_map(|layout| {
        let unjudged = layout.unjudged.iter().map(|(name, design)| (*name, design));
        [("groups by accesses", &layout.design)].into_iter().chain(unjudged)
    });
    let groups = groups.map(|(name, design)| (name.to_owned(), design));
    let finalists = (1..).zip(&selected.search.finalists).filter(|_| first.groups.is_empty());
    let finalists = finalists.map(|(number, it)| (format!("finalist {number}"), &it.design));
    let others = groups.chain(finalists).filter(|&(_, design)| design != first);
    [("the search's design".to_owned(), first)].into_iter().chain(others).collect()
}

impl Selected {
    /// Why the `design` that came of the chosen finalist is what it is, a sentence for each part.
    pub fn reasons_for(&self, design: &Design) -> Vec<String> {
        let finalist = &self.search.finalists[self.chosen];
        let (whole, start) = (finalist.estimate, finalist.held_out_estimate);
        let held_out = format!(
            "Made without the last quarter of each trace, it would take {:.2} times the time and {:.2} times the memory (estimated).",
            start.ns_per_call / whole.ns_per_call,
            start.weighed_bytes() / whole.weighed_bytes()
        );
        self.search.profile.reasons_for(design).into_iter().chain([held_out]).collect()
    }
}

impl Design {
    /// Whether it is estimated to keep to its own `max_heap_bytes` on these traces.
    pub fn keeps_to_limit(&self, traces: &[Trace]) -> Result<bool> {
        if self.max_heap_bytes == 0 {
            return Ok(true);
        }
        if !self.target.is_hosted() {
            return Ok(HeapSize::of(self, traces)?.needed_bytes <= self.max_heap_bytes);
        }
        let calls: Vec<Calls> = traces.iter().map(Calls::of).collect::<Result<_>>()?;
        Ok(Estimator::compile(self, self.target)?.estimate(self, &calls)?.peak_bytes
            <= self.max_heap_bytes)
    }
}

impl Request {
    /// With the finalists timed, and a group for long-lived objects if that pays.
    pub fn new(requirements: Requirements) -> Self {
        Self {
            requirements,
            selection: Selection::Race(Vec::new()),
            layout: LayoutOptions::default(),
        }
    }

    /// Designs from `traces`, and judges on those and on `held_out`.
    pub fn run(
        &self,
        mut traces: Vec<Trace>,
        held_out: Vec<Trace>,
        progress: Progress,
    ) -> Result<Synthesis> {
        let (requirements, training_count) = (&self.requirements, traces.len());
        traces.extend(held_out);
        let (training, held_out) = traces.split_at(training_count);
        let processes = training.iter().map(|it| (it.path().to_owned(), it.share())).collect();
        let (training, held_out) = (&busy_ones(training)?, &busy_ones(held_out)?);
        let options = LayoutOptions { target: requirements.target, ..self.layout.clone() };
        options.check(training)?;
        require_heaps(&traces)?;
        let wants_groups = options.wants_groups();

        let selected = self.select(&traces, training_count, progress)?;
        let plain = selected.search.finalists[selected.chosen].design.clone();
        let group = || {
            Layout::search(&plain, training, held_out, &options, &|done| progress("grouping", done))
        };
        let looks = wants_groups
            || options.is_for_real_runs
            || (selected.search.is_fragmented && options.searches.is_none());
        let layout = looks.then(group).transpose()?;
        let programs = Program::all_in(&traces)?;
        let listing = |design: &Design| Design { programs: programs.clone(), ..design.clone() };
        let starts = starts(&plain, layout.as_ref(), &selected);
        let starts = starts.into_iter().map(|(name, design)| (name, listing(design))).collect();
        let layout = layout.filter(|it| wants_groups || !it.design.groups.is_empty());
        let mut design = listing(layout.as_ref().map_or(&plain, |layout| &layout.design));
        let all = Vec::from_iter(training.iter().chain(held_out));
        // Groups that were asked for have been judged on the plain kind.
        let judges_kinds = requirements.target == Target::Linux
            && !(wants_groups || options.is_for_real_runs)
            && all.iter().any(|trace| has_accesses(trace));
        let kinds = judges_kinds.then(|| {
            progress("judging", 0.0);
            Kinds::judge(&design, &all, &self.machine_for_kinds()?)
        });
        let kinds = kinds.transpose()?;
        if let Some(kinds) = &kinds {
            design = kinds.apply(&design, &traces)?;
        }
        Ok(Synthesis {
            selected: Some(selected),
            layout,
            kinds,
            processes,
            starts,
            ..Synthesis::of(design, requirements, &traces)?
        })
    }

    /// A preset stands in for a host that cannot be described, and where the C must be reproducible.
    fn machine_for_kinds(&self) -> Result<Machine> {
        let host = (self.selection != Selection::Estimate).then(|| Machine::parse("host").ok());
        host.flatten().map_or_else(|| Machine::parse("amd"), Ok)
    }

    /// The held-out traces come last.
    fn select(
        &self,
        traces: &[Trace],
        training_count: usize,
        progress: Progress,
    ) -> Result<Selected> {
        let requirements = &self.requirements;
        let peers = match &self.selection {
            Selection::Race(lists) if requirements.target == Target::Linux => {
                Some(peers_named(lists)?)
            }
            Selection::Race(lists) if !lists.is_empty() => {
                bail!("only --target linux can be timed beside --peers")
            }
            _ => None,
        };
        let (training, held_out) = traces.split_at(training_count);
        let search =
            Search::run(training, held_out, requirements, &|done| progress("searching", done))?;
        let race = peers.map(|peers| Race::run(&search.finalists, &peers, traces, progress));
        let race = race.transpose()?;
        let chosen = match self.selection {
            Selection::Finalist(index) => index,
            _ if !requirements.target.is_hosted() => first_that_fits(&search, traces)?,
            _ => race.as_ref().map_or(0, |race| race.winner(requirements)),
        };
        let finalist = search.finalists.get(chosen).with_context(|| {
            format!("there is no finalist {}, only {}", chosen + 1, search.finalists.len())
        })?;
        let measured_bytes = race.as_ref().map_or(0, |race| race.finalists[chosen].peak_bytes);
        keep_to_limit(finalist.estimate.peak_bytes.max(measured_bytes), requirements)?;
        Ok(Selected { search, race, chosen })
    }
}

impl Synthesis {
    /// Puts a design that was made from one of the [`starts`](Self::starts) in the place of its own.
    pub fn take(&mut self, design: Design) {
        self.layout.take_if(|layout| layout.design.groups != design.groups);
        self.design = design;
    }

    /// Takes a finished design. Off Linux, the `traces` size its heap.
    pub fn of(design: Design, requirements: &Requirements, traces: &[Trace]) -> Result<Self> {
        let is_sized = !requirements.target.is_hosted() && !traces.is_empty();
        let size = || {
            require_heaps(traces)?;
            let size = HeapSize::of(&design, traces)?;
            keep_to_limit(size.needed_bytes, requirements).map(|()| size)
        };
        let heap_size = is_sized.then(size).transpose()?;
        let requirements = requirements.clone();
        Ok(Self {
            design,
            requirements,
            selected: None,
            layout: None,
            kinds: None,
            heap_size,
            processes: Vec::new(),
            starts: Vec::new(),
        })
    }
}
