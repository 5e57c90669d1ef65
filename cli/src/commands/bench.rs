//! `heapsmith bench`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use heapsmith_bench::{Benchmark, Input, Metric, Plan, Turning};
use heapsmith_reports::{Report, benchmark_json, benchmark_text};
use heapsmith_simulator::{Contender, Lineup};
use heapsmith_synth::Design;

use crate::arguments::{BenchArguments, Running, Turns};
use crate::commands::compare::lineup;
use crate::commands::record;
use crate::output::progress::with_progress;
use crate::output::{print, tell, warn, warnings};
use crate::process::exit;

pub fn run(arguments: &BenchArguments) -> Result<ExitCode> {
    arguments.reporting.check()?;
    let mut plan = plan(&arguments.running)?;
    plan.skips_duplicates = arguments.allocators.is_empty();
    let Lineup { contenders, skipped } = if plan.skips_duplicates {
        let installed = lineup(&[])?;
        let contenders = [Contender::current()].into_iter().chain(installed.real()).collect();
        Lineup { contenders, ..installed }
    } else {
        Lineup::named(&arguments.allocators, |name| {
            match name.eq_ignore_ascii_case(Contender::CURRENT) {
                true => Ok(Contender::current()),
                false => Design::contender(name),
            }
        })?
    };

    let found = with_progress(|progress| Benchmark::run(&plan, &contenders, progress))?;
    print(&if arguments.json {
        benchmark_json(&found, &skipped, &warnings())
    } else {
        benchmark_text(&found)
    })?;
    arguments.reporting.write(|| Report::of_benchmark(&found))?;
    Ok(exit_code(&found))
}

pub fn metric(given: &Running) -> Result<Option<Metric>> {
    let Some(pattern) = &given.metric else { return Ok(None) };
    let mut metric = Metric::new(pattern, given.lower_is_better)?;
    (metric.name, metric.unit) =
        (given.metric_name.clone().or(metric.name), given.metric_unit.clone());
    Ok(Some(metric))
}

pub fn plan(given: &Running) -> Result<Plan> {
    let mut plan = Plan::new(given.command.clone(), Input::standard()?);
    plan.drive =
        (given.drive.as_deref()).map(|it| record::drive(it, given.ready.clone(), given.patience));
    (plan.metric, plan.warm_up) = (metric(given)?, given.warmup);
    plan.rounds = given.rounds.map(|rounds| rounds as usize);
    plan.budget = given.seconds.map_or(plan.budget, |seconds| Duration::from_secs(seconds.into()));
    (plan.allows_failure, plan.compares_output) = (given.allow_failure, !given.ignore_output);
    plan.turning = match given.turns {
        Turns::Auto => Turning::Auto,
        Turns::Always => Turning::Always,
        Turns::Never => Turning::Never,
    };
    ensure!(
        plan.turning != Turning::Always || (plan.drive.is_none() && plan.metric.is_none()),
        "--turns always does not suit --drive or --metric, whose clocks would count the pauses"
    );
    plan.warn = warn;
    Ok(plan)
}

pub fn exit_code(benchmark: &Benchmark) -> ExitCode {
    let flagged = benchmark.results.iter().filter(|outcome| outcome.flag.is_some());
    let names: Vec<&str> = flagged.map(|outcome| outcome.allocator.as_str()).collect();
    if names.is_empty() {
        return ExitCode::SUCCESS;
    }
    tell(&format!("flagged: {}", names.join(", ")));
    ExitCode::from(exit::FLAGGED)
}
