//! The five steps of tuning.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use heapsmith_bench::{Benchmark, Measurement, Plan};
use heapsmith_simulator::{Basis, Comparer, Contender, Lineup, Options, Progress};
use heapsmith_synth::{
    Design, LIBRARY_FILE, Request, Requirements, Selection, Synthesis, Target, check_folder,
    generate, require_heaps,
};
use heapsmith_trace::Trace;
use heapsmith_tracer::{Accesses, Tracer};
use tempfile::TempDir;

use crate::race::Race;
use crate::tuning::ALLOCATOR_FOLDER;
use crate::unfinished::{Raced, Unfinished};
use crate::{Ceiling, GENERATED, Gain, Identity, TRACE_FILE, Tuning};

/// The usual measure of a small heap.
const USUAL_MODEL: &str = "tlsf";
/// Of the plan's budget. The verdict also gets what the race leaves of this.
const RACE_SHARE: f64 = 0.4;

/// A program to tune.
#[non_exhaustive]
pub struct Job {
    /// How to run it.
    pub plan: Plan,
    /// For its allocator. The target must be Linux.
    pub requirements: Requirements,
    /// Where [`Tuning::publish`] will write.
    pub folder: PathBuf,
    /// Traces of other inputs to design from. With none, it designs from the run that it records.
    pub training: Vec<Trace>,
    /// Lists of names, as [`Lineup::named`] takes them. Models are only replayed.
    pub peers: Vec<String>,
    /// What records the run.
    pub tracer: Tracer,
    /// Which of its memory accesses are recorded.
    pub accesses: Accesses,
    /// With one, each step's work is kept in the folder, and a job with the same goes on from there.
    pub identity: Option<Identity>,
}

/// In the order in which they are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Step {
    Record,
    Design,
    Race,
    Replay,
    Bench,
}

/// What a job says while it runs. It says nothing while a run is being timed.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// This step begins.
    Step(Step),
    /// A guest's step begins, which this describes.
    GuestStep(&'static str),
    /// Work begins that cannot tell how far it is.
    Busy(&'static str),
    /// The name of a pass, and the share of it that is done.
    Progress(&'static str, f64),
    /// Something that the user should know now.
    Notice(&'a str),
    /// The step has been taken by an earlier job, which was cut short.
    Resumed,
    /// What there is to gain is known.
    Ceiling(Ceiling),
}

/// An allocator that has won its race, and is yet to be judged.
#[non_exhaustive]
pub struct Designed {
    /// Its design, and how that was chosen.
    pub synthesis: Synthesis,
    /// What each change did in the race.
    pub gains: Vec<Gain>,
    /// None if the trace could not be replayed.
    pub ceiling: Option<Ceiling>,
    reasons: Vec<String>,
    lineup: Lineup,
    race_time: Duration,
    work: TempDir,
}

/// None if the search was an earlier job's.
fn reasons_for(synthesis: &Synthesis, design: &Design) -> Vec<String> {
    synthesis.selected.iter().flat_map(|selected| selected.reasons_for(design)).collect()
}

impl Designed {
    /// Its shared library, which lasts as long as this value.
    pub fn library(&self) -> PathBuf {
        self.work.path().join(ALLOCATOR_FOLDER).join(LIBRARY_FILE)
    }
}

impl Job {
    /// For the timed runs of the race and the verdict together, unless the user gives another.
    pub const USUAL_BUDGET: Duration = Duration::from_secs(120);

    /// With the peers that are installed, and no accesses.
    pub fn new(mut plan: Plan, requirements: Requirements, folder: &Path) -> Self {
        (plan.skips_duplicates, plan.has_challenger, plan.stops_early) = (true, true, true);
        Self {
            plan,
            requirements,
            folder: folder.to_owned(),
            training: Vec::new(),
            peers: Vec::new(),
            tracer: Tracer::Preload,
            accesses: Accesses::None,
            identity: None,
        }
    }

    /// The steps up to the end of the race.
    pub fn design(&self, notify: &dyn Fn(Event)) -> Result<Designed> {
        check_folder(&self.folder, Target::Linux)?;
        let mut lineup = Lineup::named(&self.peers, Design::contender)?;
        if self.peers.is_empty() {
            lineup
                .contenders
                .retain(|it| it.basis() == Basis::Measured || it.name() == USUAL_MODEL);
        }
        lineup.skipped.iter().for_each(|reason| notify(Event::Notice(reason)));
        let work = TempDir::with_prefix("heapsmith-")
            .context("cannot make a temporary folder (see TMPDIR)")?;
        let mut unfinished = Unfinished::new(&self.folder, self.identity.as_ref());

        notify(Event::Step(Step::Record));
        // A command that fails, or a metric that is not found, should not show only in the last step.
        notify(Event::Busy("trying"));
        let trial = self.plan.try_out(&Contender::current())?;
        if !unfinished.resume(self.plan.input.bytes(), work.path(), notify)? {
            self.record_and_weigh(work.path(), &trial, &mut unfinished, notify)?;
        }
        let ceiling = unfinished.state.ceiling;
        ceiling.into_iter().for_each(|it| notify(Event::Ceiling(it)));

        notify(Event::Step(Step::Design));
        let recorded = Trace::open(&work.path().join(TRACE_FILE))?.with_workers()?;
        let traces = if self.training.is_empty() { &recorded } else { &self.training };
        let mut synthesis = self.first_design(traces, &mut unfinished, notify)?;

        notify(Event::Step(Step::Race));
        match &unfinished.state.race {
            Some(raced) => {
                notify(Event::Resumed);
                synthesis.take(Design::from_toml(&raced.winner)?);
            }
            None => self.race(&mut synthesis, traces, &lineup, &mut unfinished, notify)?,
        }
        generate(&synthesis.design, Target::Linux, &work.path().join(ALLOCATOR_FOLDER))?;
        let Raced { gains, time: race_time, .. } = unfinished.state.race.expect("it has been run");
        let reasons = unfinished.state.reasons;
        Ok(Designed { synthesis, gains, ceiling, reasons, lineup, race_time, work })
    }

    fn record_and_weigh(
        &self,
        work: &Path,
        trial: &Measurement,
        unfinished: &mut Unfinished,
        notify: &dyn Fn(Event),
    ) -> Result<()> {
        notify(Event::Busy("recording"));
        unfinished.state.recording_warnings = self.record(&work.join(TRACE_FILE), notify)?;
        let recorded = Trace::open(&work.join(TRACE_FILE))?.with_workers()?;
        require_heaps(if self.training.is_empty() { &recorded } else { &self.training })?;
        let busiest = recorded.iter().max_by_key(|it| it.summary().calls());
        let weigh =
            |trace| Ceiling::of(trace, trial, &|pass, done| notify(Event::Progress(pass, done)));
        unfinished.state.ceiling =
            busiest.filter(|it| it.summary().calls() > 0).map(weigh).transpose()?.flatten();
        unfinished.keep_traces(work)
    }

    fn first_design(
        &self,
        traces: &[Trace],
        unfinished: &mut Unfinished,
        notify: &dyn Fn(Event),
    ) -> Result<Synthesis> {
        let starts = unfinished.starts()?;
        if let Some((_, first)) = starts.first() {
            notify(Event::Resumed);
            let mut synthesis = Synthesis::of(first.clone(), &self.requirements, &[])?;
            synthesis.processes =
                traces.iter().map(|it| (it.path().to_owned(), it.share())).collect();
            synthesis.starts = starts;
            return Ok(synthesis);
        }
        let synthesis =
            self.synthesize(traces, &|pass, done| notify(Event::Progress(pass, done)))?;
        unfinished.state.reasons = reasons_for(&synthesis, &synthesis.starts[0].1);
        unfinished.keep_starts(&synthesis.starts)?;
        Ok(synthesis)
    }

    fn race(
        &self,
        synthesis: &mut Synthesis,
        traces: &[Trace],
        lineup: &Lineup,
        unfinished: &mut Unfinished,
        notify: &dyn Fn(Event),
    ) -> Result<()> {
        let progress = &|pass, done| notify(Event::Progress(pass, done));
        let (start, peers) = (Instant::now(), &Vec::from_iter(lineup.real()));
        let (plan, budget) = (&self.plan, self.plan.budget.mul_f64(RACE_SHARE));
        let (design, gains) = Race { plan, budget, synthesis, traces, peers, progress }.run()?;
        if design != synthesis.starts[0].1 {
            unfinished.state.reasons = reasons_for(synthesis, &design);
        }
        unfinished.state.race =
            Some(Raced { winner: design.to_toml(), gains, time: start.elapsed().min(budget) });
        unfinished.keep_allocator(&design, Target::Linux)?;
        synthesis.take(design);
        Ok(())
    }

    fn synthesize(&self, traces: &[Trace], progress: Progress) -> Result<Synthesis> {
        let mut request = Request::new(self.requirements.clone());
        // Real runs choose among the finalists. Only a limit has to be checked in replay.
        if self.requirements.max_heap_bytes.is_none() {
            request.selection = Selection::Estimate;
        }
        request.layout.searches = traces.iter().any(|it| it.summary().accesses > 0).then_some(true);
        request.layout.is_for_real_runs = true;
        let traces = traces.iter().map(Trace::try_clone).collect::<Result<_, _>>()?;
        request.run(traces, Vec::new(), progress)
    }

    /// An error or an interruption leaves an earlier result as it was.
    pub fn run(mut self, notify: &dyn Fn(Event)) -> Result<Tuning> {
        let progress = &|pass, done| notify(Event::Progress(pass, done));
        let designed = self.design(notify)?;
        let generated = Contender::library(GENERATED, &designed.library())?;
        let Designed { synthesis, gains, ceiling, reasons, mut lineup, race_time, work } = designed;
        lineup.contenders.insert(0, generated);
        self.plan.budget -= race_time;

        notify(Event::Step(Step::Replay));
        let traces = Trace::open(&work.path().join(TRACE_FILE))?.with_workers()?;
        let mut options = Options::default();
        options.explains = true;
        options.machine = options.usual_machine(&traces[..1], &|text| notify(Event::Notice(text)));
        let compared =
            Comparer::new(options)?.compare_program(traces, &lineup.contenders, progress)?;

        notify(Event::Step(Step::Bench));
        let real: Vec<Contender> =
            [Contender::current()].into_iter().chain(lineup.real()).collect();
        let mut benchmark = Benchmark::run(&self.plan, &real, progress)?;

        let folder = std::path::absolute(&self.folder)?;
        // The results name the library where the user will find it.
        for outcome in &mut benchmark.results {
            if outcome.allocator == GENERATED && outcome.flag.is_none() {
                outcome.malloc_from = Some(folder.join(LIBRARY_FILE).display().to_string());
            }
        }
        let (skipped, is_held_out) = (lineup.skipped, !self.training.is_empty());
        Ok(Tuning {
            benchmark,
            compared,
            synthesis,
            reasons,
            gains,
            ceiling,
            skipped,
            folder,
            is_held_out,
            work,
        })
    }

    /// Returns its warnings.
    fn record(&self, trace: &Path, notify: &dyn Fn(Event)) -> Result<Vec<String>> {
        let plan = &self.plan;
        let mut command = Command::new(&plan.command[0]);
        plan.situate(&mut command).args(&plan.command[1..]);
        let input = plan.input.open()?;
        let redirect = |command: &mut Command| {
            command.stdin(input).stdout(Stdio::null()).stderr(Stdio::null());
        };
        let mut options = heapsmith_tracer::Options::default();
        (options.tracer, options.accesses) = (self.tracer, self.accesses);
        (options.drive, options.other_traces) = (plan.drive.clone(), true);
        if let Some(drive) = &mut options.drive {
            drive.quiet = true;
            (drive.folder, drive.variables) = (plan.folder.clone(), plan.variables.clone());
        }
        let warn = |warning: &str| notify(Event::Notice(warning));
        let recording =
            heapsmith_tracer::record_redirected(command, redirect, trace, &options, &warn)?;
        let warnings = recording.all_warnings();
        warnings.iter().for_each(|warning| warn(warning));
        ensure!(
            recording.status.success() || plan.allows_failure,
            "the command failed while it was recorded ({}); `heapsmith record` shows its output",
            recording.status
        );
        Ok(warnings)
    }
}
