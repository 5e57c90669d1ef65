//! `heapsmith tune`.

use std::process::ExitCode;

use anyhow::Result;
use heapsmith_reports::{Report, ceiling_text, tuning_json, verdict_text};
use heapsmith_synth::{Requirements, Target};
use heapsmith_trace::Trace;
use heapsmith_tuning::{Event, Job, Step};

use crate::arguments::{Reading, TuneArguments};
use crate::commands::{bench, record};
use crate::output::print;
use crate::output::progress::Indicator;
use crate::process::out_of_memory;

pub const REPORT_FILE: &str = "report.html";
pub const RESULTS_FILE: &str = "results.json";

pub fn run(arguments: &TuneArguments) -> Result<ExitCode> {
    let max_heap_bytes = arguments.max_heap.map(|size| size.as_u64());
    let mut requirements = Requirements::new(arguments.goal, max_heap_bytes, Target::Linux);
    requirements.hardened = arguments.harden;
    let mut job = Job::new(bench::plan(&arguments.running)?, requirements, &arguments.output);
    if arguments.running.seconds.is_none() {
        job.plan.budget = Job::USUAL_BUDGET;
    }
    job.training = Trace::whole_programs(Reading::default().open_all(&arguments.train)?)?;
    job.peers = arguments.allocators.clone();
    (job.tracer, job.accesses) = record::method(None, arguments.accesses);
    let tuning = {
        let indicator = Indicator::default();
        job.run(&|event| show(event, &indicator))?
    };

    let (report, json) = (Report::of_tuning(&tuning)?, tuning_json(&tuning));
    let texts = [(REPORT_FILE.into(), report.html()), (RESULTS_FILE.into(), json.clone())];
    tuning.publish(texts.into_iter().chain(report.files()?).collect())?;
    let report = arguments.output.join(REPORT_FILE);
    print(&if arguments.json {
        json
    } else {
        format!("\n{}\nThe report is {}\n", verdict_text(&tuning), report.display())
    })?;
    Ok(bench::exit_code(&tuning.benchmark))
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
        Event::Ceiling(ceiling) => indicator.tell(&ceiling_text(ceiling)),
        Event::Busy(work) => indicator.spin(work),
        Event::Progress(pass, done) => indicator.advance(pass, done),
        Event::Notice(message) => indicator.tell(message),
        Event::Recorded(recording) => {
            record::warnings(recording).for_each(|it| indicator.tell(&it))
        }
    }
}
