//! The warm-up and the timed rounds, with the checks on every run.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use heapsmith_simulator::{Contender, Progress};
use rand::seq::SliceRandom;

use crate::looks::Looks;
use crate::meter::Usage;
use crate::run::{Run, Runner};
use crate::statistics::{Comparisons, least_rounds};
use crate::takeover::Provider;
use crate::{Benchmark, Outcome, OutputCheck, Plan};

pub(crate) const USUAL_ROUNDS: std::ops::RangeInclusive<usize> = 6..=200;
/// A run that takes this many times as long as the first, and this much more, has hung.
const PATIENCE: (u32, Duration) = (20, Duration::from_secs(30));

/// One contender's runs, the warm-up included.
struct Series<'a> {
    name: &'a str,
    /// What is preloaded for it, if anything.
    library: Option<PathBuf>,
    runs: Vec<Run>,
    /// Why it is run no more.
    exclusion: Option<String>,
    /// It is run no more, since its answer is known or it is no close contender.
    is_retired: bool,
}

impl<'a> Series<'a> {
    fn new(contender: &'a Contender) -> Result<Self> {
        let library = contender.preload()?;
        Ok(Self {
            name: contender.name(),
            library,
            runs: Vec::new(),
            exclusion: None,
            is_retired: false,
        })
    }

    /// Whether `file`, as the loader names it, is its library.
    fn preloads(&self, file: &Path) -> bool {
        self.library.as_deref().is_some_and(|library| match library.is_absolute() {
            true => library.canonicalize().is_ok_and(|own| file.canonicalize().ok() == Some(own)),
            false => file.ends_with(library),
        })
    }

    fn provider(&self) -> Option<&Path> {
        self.runs.first()?.provider.as_ref()?.file()
    }

    /// `expected` is how the first allocator's first run failed, if it did.
    fn warm_up(&mut self, runner: &mut Runner, expected: Option<&str>) -> Result<()> {
        if self.exclusion.is_none() {
            let run = runner.run(self.library.as_deref(), self.runs.is_empty())?;
            self.accept(run, expected);
        }
        Ok(())
    }

    fn accept(&mut self, run: Run, expected: Option<&str>) {
        let number = self.runs.len() + 1;
        self.exclusion = match (&run.provider, &run.metric) {
            _ if run.failure.as_deref() != expected || run.usage.is_none() => Some(format!(
                "in run {number} {}{}",
                run.failure.as_deref().unwrap_or("it succeeded, unlike the first"),
                run.last_words
            )),
            (Some(Provider::File(file)), None | Some(Ok(_))) if self.preloads(file) => None,
            (_, Some(Err(error))) => Some(format!("in run {number} {error}")),
            (Some(provider), _) if self.library.is_some() => Some(provider.why_not_replaced()),
            _ => None,
        };
        self.runs.push(run);
    }

    fn finish(&self, plan: &Plan, baseline: &Self, check: OutputCheck) -> Outcome {
        let differs = |run: &&Run| !check.agrees(run.digest, baseline.runs[0].digest);
        let differing = self.runs.iter().filter(differs).count();
        let timed =
            || self.runs.iter().skip(plan.warm_up.get()).filter(|_| self.exclusion.is_none());
        let usages = || timed().filter_map(|run| run.usage);
        Outcome {
            allocator: self.name.to_owned(),
            same_as: None,
            malloc_from: self.provider().map(|file| file.display().to_string()),
            flag: self.exclusion.clone().or((differing > 0).then(|| {
                let (runs, other) = (self.runs.len(), baseline.name);
                format!("in {differing} of {runs} runs its output differs from that of {other}")
            })),
            samples: [
                usages().map(|usage| usage.wall_seconds).collect(),
                usages().map(|usage| usage.cpu_seconds).collect(),
                usages().map(|usage| usage.resident_bytes).collect(),
                usages().map(|usage| usage.mean_resident_bytes).collect(),
                usages().map(|usage| usage.mean_proportional_bytes).collect(),
                timed().filter_map(|run| run.metric.as_ref()?.as_ref().ok().copied()).collect(),
            ],
        }
    }
}

/// Takes a sample of each subject in each round, and returns them by subject and then by round. Each
/// round has a new random order, so that no subject always follows the same other.
pub fn in_shuffled_rounds<Subject, Sample>(
    rounds: usize,
    subjects: &[Subject],
    mut take: impl FnMut(&Subject) -> Result<Sample>,
) -> Result<Vec<Vec<Sample>>> {
    let mut samples: Vec<Vec<Sample>> = subjects.iter().map(|_| Vec::new()).collect();
    let mut order: Vec<usize> = (0..subjects.len()).collect();
    for _ in 0..rounds {
        order.shuffle(&mut rand::rng());
        for &index in &order {
            samples[index].push(take(&subjects[index])?);
        }
    }
    Ok(samples)
}

impl Benchmark {
    /// The first contender is the baseline: the others' exit status and output are held to its own.
    /// One that differs or does not take over is a result; the baseline's failing at once is an error.
    ///
    /// `progress` hears the step and the share of it that is done, never during a run. SIGINT, SIGTERM,
    /// SIGHUP and SIGQUIT end the run and give an error. Their default actions are not restored.
    pub fn run(plan: &Plan, contenders: &[Contender], progress: Progress) -> Result<Self> {
        ensure!(!contenders.is_empty(), "there is no allocator to run on");
        ensure!(plan.rounds.is_none_or(|rounds| rounds >= 2), "an interval needs two rounds");
        let mut all: Vec<Series> = contenders.iter().map(Series::new).collect::<Result<_>>()?;
        let mut runner = Runner::new(plan)?;
        progress("warming up", 0.0);
        let start = Instant::now();
        first_run(&mut runner, &mut all[0])?;
        let expected = all[0].runs[0].failure.clone();

        let in_use = all[0].provider().filter(|_| all[0].library.is_none());
        let twin = all.iter().position(|other| in_use.is_some_and(|file| other.preloads(file)));
        let twin_name = twin.map(|index| all[index].name);
        if let Some(index) = twin.filter(|_| plan.skips_duplicates) {
            all.remove(index);
        }
        let (count, turns) = (all.len(), plan.warm_up.get().saturating_mul(all.len()));
        for turn in 1..turns {
            progress("warming up", turn as f64 / turns as f64);
            all[turn % count].warm_up(&mut runner, expected.as_deref())?;
        }

        let round = start.elapsed().div_f64(plan.warm_up.get() as f64);
        let why_no_turns =
            runner.consider_turns(all[0].library.as_deref(), &all[0].runs[0], count)?;

        // Unless the intervals allow for it, stopping when the result looks good would bias it.
        let fitting = plan.budget.div_duration_f64(round) as usize;
        let usual = fitting.clamp(*USUAL_ROUNDS.start(), *USUAL_ROUNDS.end());
        let comparisons = plan.comparisons(count);
        let most = plan.rounds.unwrap_or(usual.max(least_rounds(comparisons)));
        let may_stop = plan.stops_early && plan.rounds.is_none() && count > 1;
        let looks = if may_stop { Looks::within(most, comparisons) } else { Looks::one(most) };
        let gather = |all: &[Series], rounds: usize| {
            let comparisons = Comparisons::new(comparisons * looks.count(), rounds);
            Self::gather(plan, rounds, comparisons, all, twin_name, why_no_turns.clone())
        };

        let (start, mut rounds) = (Instant::now(), 0);
        loop {
            let spent = start.elapsed().div_duration_f64(plan.budget);
            progress("timing", looks.share_done(rounds, spent));
            let mut running: Vec<&mut Series> =
                all.iter_mut().filter(|it| it.exclusion.is_none() && !it.is_retired).collect();
            let runs =
                runner.round(&Vec::from_iter(running.iter().map(|it| it.library.as_deref())))?;
            running.iter_mut().zip(runs).for_each(|(it, run)| it.accept(run, expected.as_deref()));
            rounds += 1;
            if looks.is_over(rounds, start.elapsed() >= plan.budget) {
                break;
            }
            if looks.is_due(rounds) {
                let open = gather(&all, rounds).open_contenders();
                (all.iter_mut().enumerate())
                    .for_each(|(at, it)| it.is_retired = !open.contains(&at));
                if open.is_empty() {
                    break;
                }
            }
        }
        Ok(gather(&all, rounds))
    }

    fn gather(
        plan: &Plan,
        rounds: usize,
        comparisons: Comparisons,
        all: &[Series],
        twin: Option<&str>,
        why_no_turns: Option<String>,
    ) -> Self {
        let baseline = &all[0];
        // A run that failed says nothing of how much the output varies.
        let sound = baseline.runs.iter().filter(|run| run.failure == baseline.runs[0].failure);
        let digests: Vec<_> = sound.map(|run| run.digest).collect();
        let output_check = match plan.compares_output {
            true => OutputCheck::passed_by(&digests, plan.metric.is_some()),
            false => OutputCheck::NotCompared,
        };
        let mut results: Vec<Outcome> =
            all.iter().map(|series| series.finish(plan, baseline, output_check)).collect();
        let built_in = || baseline.runs[0].provider.as_ref()?.name();
        results[0].same_as = twin.map(str::to_owned).or_else(built_in);
        Self {
            command: plan.command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            client: plan.drive.as_ref().map(|drive| drive.client.clone()),
            metric: plan.metric.as_ref().map(|metric| metric.as_str().to_owned()),
            metric_name: plan.metric.as_ref().and_then(|metric| metric.name.clone()),
            metric_unit: plan.metric.as_ref().and_then(|metric| metric.unit.clone()),
            lower_metric_is_better: plan.metric.as_ref().is_some_and(|it| it.lower_is_better),
            input_bytes: plan.input.bytes(),
            rounds,
            output_check,
            why_no_turns,
            comparisons,
            results,
        }
    }
}

/// What one run took and printed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Measurement {
    /// The wall time of the program, or of a server's client.
    pub seconds: f64,
    /// Of its processes, without a client.
    pub cpu_seconds: f64,
    /// The peak of its largest process.
    pub resident_bytes: f64,
    /// The last MiB of the standard output of the program, or of a server's client.
    pub output: String,
}

impl Measurement {
    fn of(Usage { wall_seconds, cpu_seconds, resident_bytes, .. }: Usage, output: String) -> Self {
        Self { seconds: wall_seconds, cpu_seconds, resident_bytes, output }
    }
}

impl Plan {
    /// Runs the program once, without a check that `contender` takes over. It must succeed.
    /// Signals are handled as by [`Benchmark::run`].
    pub fn run_once(&self, contender: &Contender) -> Result<Measurement> {
        let (library, mut runner) = (contender.preload()?, Runner::new(self)?);
        let run = runner.run(library.as_deref(), false)?;
        let (None, Some(usage)) = (&run.failure, run.usage) else {
            let failure = run.failure.unwrap_or_default();
            bail!(
                "the command fails on the {} allocator: {failure}{}",
                contender.name(),
                run.last_words
            );
        };
        Ok(Measurement::of(usage, runner.output))
    }

    /// Runs the program once, and fails as [`Benchmark::run`] would with that baseline.
    pub fn try_out(&self, baseline: &Contender) -> Result<Measurement> {
        let mut runner = Runner::new(self)?;
        let usage = checked_run(&mut runner, baseline)?.usage.expect("it was not cut short");
        Ok(Measurement::of(usage, runner.output))
    }
}

/// The baseline's first run.
pub(crate) fn checked_run(runner: &mut Runner, baseline: &Contender) -> Result<Run> {
    let mut series = Series::new(baseline)?;
    first_run(runner, &mut series)?;
    Ok(series.runs.remove(0))
}

fn first_run(runner: &mut Runner, baseline: &mut Series) -> Result<()> {
    let start = Instant::now();
    let run = runner.run(baseline.library.as_deref(), true)?;
    runner.limit = Some(PATIENCE.0 * start.elapsed() + PATIENCE.1);
    match (&run.failure, &run.metric) {
        (Some(failure), _) if run.usage.is_none() || !runner.plan.allows_failure => bail!(
            "the command fails on the {} allocator: {failure}{}{}",
            baseline.name,
            run.last_words,
            if run.usage.is_some() { "; if it is meant to, pass --allow-failure" } else { "" }
        ),
        (_, Some(Err(error))) => bail!("{error}"),
        _ => {}
    }
    let expected = run.failure.clone();
    baseline.accept(run, expected.as_deref());
    if let Some(reason) = &baseline.exclusion {
        bail!("{}: {reason}", baseline.name);
    }
    Ok(())
}
