//! The five steps of tuning.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use heapsmith_bench::{Benchmark, Plan};
use heapsmith_simulator::{Basis, Comparer, Contender, Lineup, Options, Progress};
use heapsmith_synth::{
    Design, LIBRARY_FILE, Request, Requirements, Selection, Synthesis, Target, check_folder,
    generate,
};
use heapsmith_trace::Trace;
use heapsmith_tracer::{Accesses, Recording, Tracer};
use tempfile::TempDir;

use crate::race::Race;
use crate::tuning::ALLOCATOR_FOLDER;
use crate::{Ceiling, GENERATED, Gain, TRACE_FILE, Tuning};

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
    /// Work begins that cannot tell how far it is.
    Busy(&'static str),
    /// The name of a pass, and the share of it that is done.
    Progress(&'static str, f64),
    /// Something that the user should know now.
    Notice(&'a str),
    /// The program has been recorded.
    Recorded(&'a Recording),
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
    lineup: Lineup,
    race_time: Duration,
    work: TempDir,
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
        }
    }

    /// The steps up to the end of the race.
    pub fn design(&self, notify: &dyn Fn(Event)) -> Result<Designed> {
        let progress = &|pass, done| notify(Event::Progress(pass, done));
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
        let [trace, allocator] = [TRACE_FILE, ALLOCATOR_FOLDER].map(|name| work.path().join(name));

        notify(Event::Step(Step::Record));
        // A command that fails, or a metric that is not found, should not show only in the last step.
        notify(Event::Busy("trying"));
        let trial = self.plan.try_out(&Contender::current())?;
        notify(Event::Busy("recording"));
        self.record(&trace, notify)?;
        let recorded = Trace::open(&trace)?.with_workers()?;
        let busiest = recorded.iter().max_by_key(|it| it.summary().calls());
        let busiest = busiest.filter(|it| it.summary().calls() > 0);
        let ceiling = busiest.map(|it| Ceiling::of(it, &trial, progress)).transpose()?.flatten();
        ceiling.into_iter().for_each(|it| notify(Event::Ceiling(it)));

        notify(Event::Step(Step::Design));
        let traces = if self.training.is_empty() { &recorded } else { &self.training };
        let mut synthesis = self.synthesize(traces, progress)?;

        notify(Event::Step(Step::Race));
        let (start, peers) = (Instant::now(), &Vec::from_iter(lineup.real()));
        let (plan, budget) = (&self.plan, self.plan.budget.mul_f64(RACE_SHARE));
        let (design, gains) =
            Race { plan, budget, synthesis: &synthesis, traces, peers, progress }.run()?;
        generate(&design, Target::Linux, &allocator)?;
        synthesis.take(design);
        Ok(Designed {
            synthesis,
            gains,
            ceiling,
            lineup,
            race_time: start.elapsed().min(budget),
            work,
        })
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

    /// All work is done in a temporary folder, so that an error leaves the output as it was.
    pub fn run(mut self, notify: &dyn Fn(Event)) -> Result<Tuning> {
        let progress = &|pass, done| notify(Event::Progress(pass, done));
        let designed = self.design(notify)?;
        let generated = Contender::library(GENERATED, &designed.library())?;
        let Designed { synthesis, gains, ceiling, mut lineup, race_time, work } = designed;
        lineup.contenders.insert(0, generated);
        self.plan.budget -= race_time;

        notify(Event::Step(Step::Replay));
        let traces = Trace::open(&work.path().join(TRACE_FILE))?.with_workers()?;
        let mut options = Options::default();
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
            gains,
            ceiling,
            skipped,
            folder,
            is_held_out,
            work,
        })
    }

    fn record(&self, trace: &Path, notify: &dyn Fn(Event)) -> Result<()> {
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
        notify(Event::Recorded(&recording));
        ensure!(
            recording.status.success() || plan.allows_failure,
            "the command failed while it was recorded ({}); `heapsmith record` shows its output",
            recording.status
        );
        Ok(())
    }
}
