//! `heapsmith tune`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use heapsmith_reports::{
    Report, ceiling_text, guest_tuning_json, guest_verdict_text, tuning_json, verdict_text,
};
use heapsmith_synth::{Requirements, Target};
use heapsmith_trace::Trace;
use heapsmith_tracer::GuestCheck;
use heapsmith_tuning::{Event, GuestJob, Identity, Job, Step};

use crate::arguments::{GuestTarget, Reading, TuneArguments};
use crate::commands::{bench, record};
use crate::output::progress::Indicator;
use crate::output::{guard, print, warnings};
use crate::process::{exit, out_of_memory};

pub const REPORT_FILE: &str = "report.html";
pub const RESULTS_FILE: &str = "results.json";

pub fn run(arguments: &TuneArguments) -> Result<ExitCode> {
    let max_heap_bytes = arguments.max_heap.map(|size| size.as_u64());
    let mut requirements = Requirements::new(arguments.goal, max_heap_bytes, Target::Linux);
    requirements.hardened = arguments.harden;
    requirements.alignment = arguments.alignment.unwrap_or(requirements.alignment);
    let training = Trace::whole_programs(Reading::default().open_all(&arguments.train)?)?;
    training.iter().try_for_each(|trace| trace.require_whole("a design"))?;
    match &arguments.guest.build {
        Some(build) => tune_guest(arguments, build, requirements, training),
        None => tune_program(arguments, requirements, training),
    }
}

fn identity(arguments: &TuneArguments) -> Result<Identity> {
    let words = Vec::from_iter(std::env::args_os().skip(1).filter(|word| word != "--json"));
    let text = format!("{:?} {words:?}", std::env::current_dir()?);
    Ok(Identity { text, files: guard::inputs_of_tuning(arguments) })
}

fn tune_program(
    arguments: &TuneArguments,
    requirements: Requirements,
    training: Vec<Trace>,
) -> Result<ExitCode> {
    let mut job = Job::new(bench::plan(&arguments.running)?, requirements, &arguments.output);
    if arguments.running.seconds.is_none() {
        job.plan.budget = Job::USUAL_BUDGET;
    }
    (job.training, job.peers) = (training, arguments.allocators.clone());
    (job.tracer, job.accesses) = record::method(None, arguments.accesses);
    job.identity = Some(identity(arguments)?);
    let tuning = {
        let indicator = Indicator::also_for_logs();
        job.run(&|event| show(event, &indicator))?
    };
    let json = tuning_json(&tuning, &warnings());
    tuning.publish(files(Report::of_tuning(&tuning)?, &json)?)?;
    conclude(arguments, json, &verdict_text(&tuning))?;
    Ok(bench::exit_code(&tuning.benchmark))
}

fn tune_guest(
    arguments: &TuneArguments,
    build: &str,
    requirements: Requirements,
    training: Vec<Trace>,
) -> Result<ExitCode> {
    let TuneArguments { running, guest, output, .. } = arguments;
    let mut check = GuestCheck::default();
    check.drive = running.drive.as_deref().map(|it| record::drive(it, running.ready.clone(), None));
    (check.expect, check.boots) = (guest.expect.clone(), guest.boots.unwrap_or(check.boots));
    check.patience = running.patience.map_or(check.patience, Duration::from_secs);
    let mut job = GuestJob::new(running.command.clone(), build, check, requirements, output);
    (job.training, job.metric) = (training, bench::metric(running)?);
    job.target = guest.target.map(|target| match target {
        GuestTarget::Freestanding => Target::Freestanding,
        GuestTarget::Unikraft => Target::Unikraft,
        GuestTarget::ElfLoader => Target::ElfLoader,
    });
    job.identity = Some(identity(arguments)?);
    job.pools = guest.pool.clone();
    job.channel = record::channel(guest.channel);
    job.rounds = running.rounds.map(|rounds| rounds as usize);
    job.budget = running.seconds.map_or(job.budget, |seconds| Duration::from_secs(seconds.into()));
    let tuning = {
        let indicator = Indicator::also_for_logs();
        job.run(&|event| show(event, &indicator))?
    };
    let json = guest_tuning_json(&tuning, &warnings());
    tuning.publish(files(Report::of_guest_tuning(&tuning)?, &json)?)?;
    conclude(arguments, json, &guest_verdict_text(&tuning))?;
    Ok(ExitCode::from(if tuning.generated.flag.is_some() { exit::FLAGGED } else { 0 }))
}

fn files(report: Report, json: &str) -> Result<Vec<(String, String)>> {
    let report = report.with_warnings(warnings());
    let texts = [(REPORT_FILE.into(), report.html()), (RESULTS_FILE.into(), json.to_owned())];
    Ok(texts.into_iter().chain(report.files()?).collect())
}

fn conclude(arguments: &TuneArguments, json: String, verdict: &str) -> Result<()> {
    let report = arguments.output.join(REPORT_FILE);
    print(&if arguments.json {
        json
    } else {
        format!("\n{verdict}\nThe report is {}\n", report.display())
    })
}

fn show(event: Event, indicator: &Indicator) {
    match event {
        Event::Step(Step::Record) => indicator.tell("1/5 recording the program"),
        Event::Step(Step::Design) => {
            out_of_memory::end_with_an_error();
            indicator.tell("2/5 generating its allocator");
        }
        Event::Step(Step::Race) => indicator.tell("3/5 racing changes to it on the program"),
        Event::Step(Step::Replay) => indicator.tell("4/5 replaying the trace on each allocator"),
        Event::Step(Step::Bench) => indicator.tell("5/5 running the program on each"),
        Event::GuestStep(text) => indicator.tell(text),
        Event::Ceiling(ceiling) => indicator.tell(&ceiling_text(ceiling)),
        Event::Busy(work) => indicator.spin(work),
        Event::Progress(pass, done) => indicator.advance(pass, done),
        Event::Notice(message) => indicator.warn(message),
        Event::Resumed => indicator.tell("    taken from the run that was cut short"),
    }
}
