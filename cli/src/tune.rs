//! `heapsmith tune`.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use heapsmith_bench::{Benchmark, Plan};
use heapsmith_reports::{Report, Tuning, tuning_json};
use heapsmith_simulator::{Basis, Comparer, Contender, Options};
use heapsmith_synth::{LIBRARY_FILE, Target, check_folder};
use heapsmith_trace::{StagedFile, Trace, undivided, write_folder};

use crate::arguments::{SynthArguments, TuneArguments};
use crate::compare::{compare, lineup};
use crate::folder::Folder;
use crate::progress::{with_progress, with_spinner};
use crate::{bench, print, record, synth, tell};

pub const TRACE_FILE: &str = "trace.hst";
pub const REPORT_FILE: &str = "report.html";
pub const RESULTS_FILE: &str = "results.json";
/// The usual measure of a small heap.
const USUAL_MODEL: &str = "tlsf";

/// All work is done in a temporary folder, so that an error leaves the output as it was.
pub fn run(arguments: &TuneArguments) -> Result<ExitCode> {
    let (mut plan, comparer) =
        (bench::plan(&arguments.running)?, Comparer::new(Options::default())?);
    (plan.skips_duplicates, plan.has_challenger) = (true, true);
    check_inputs(arguments)?;
    let heapsmith_simulator::Lineup { mut contenders, skipped } = lineup(&arguments.allocators)?;
    if arguments.allocators.is_empty() {
        contenders.retain(|it| it.basis() == Basis::Measured || it.name() == USUAL_MODEL);
    }
    let work = Folder::new(None)?;
    let (trace, allocator) = (work.path().join(TRACE_FILE), work.path().join("allocator"));

    tell("1/4 recording the program");
    // A command that fails, or a metric that is not found, should not show only in the last step.
    with_spinner("trying", || plan.try_out(&Contender::current()))?;
    with_spinner("recording", || record_quietly(&plan, arguments, &trace))?;

    tell("2/4 generating its allocator");
    let made = synth::make(&SynthArguments {
        inputs: if arguments.train.is_empty() {
            vec![trace.clone()]
        } else {
            arguments.train.clone()
        },
        output: allocator.clone(),
        goal: arguments.goal,
        max_heap: arguments.max_heap,
        harden: arguments.harden,
        ..SynthArguments::default()
    })?;
    let generated = Contender::library(Tuning::GENERATED, &allocator.join(LIBRARY_FILE))?;
    contenders.insert(0, generated);

    tell("3/4 replaying the trace on each allocator");
    let compared = compare(&comparer, Trace::open(&trace)?, &contenders)?;

    tell("4/4 running the program on each");
    let candidates = [Contender::current()]
        .into_iter()
        .chain(contenders.into_iter().filter(|it| it.basis() == Basis::Measured))
        .collect::<Vec<_>>();
    let mut benchmark = with_progress(|progress| Benchmark::run(&plan, &candidates, progress))?;

    let folder = std::path::absolute(&arguments.output)?;
    for outcome in benchmark
        .results
        .iter_mut()
        .filter(|it| it.allocator == Tuning::GENERATED && it.flag.is_none())
    {
        outcome.malloc_from = Some(folder.join(LIBRARY_FILE).display().to_string());
    }
    let mut tuning = Tuning::new(&benchmark, &compared, &made.design, &folder);
    (tuning.reasons, tuning.layout) = (&made.reasons, made.layout.as_deref());
    tuning.is_held_out = !arguments.train.is_empty();
    let json = tuning_json(&tuning, &skipped);
    publish(&tuning, &json, &allocator, &trace)?;
    let report = arguments.output.join(REPORT_FILE);
    print(&if arguments.json {
        json
    } else {
        format!("\n{}\nThe report is {}\n", tuning.verdict_text(), report.display())
    })?;
    Ok(bench::exit_code(&benchmark))
}

fn check_inputs(arguments: &TuneArguments) -> Result<()> {
    check_folder(&arguments.output, Target::Linux)?;
    for path in &arguments.train {
        Trace::open(path)?;
    }
    Ok(())
}

fn record_quietly(plan: &Plan, arguments: &TuneArguments, trace: &Path) -> Result<()> {
    let mut command = Command::new(&plan.command[0]);
    command.args(&plan.command[1..]);
    let input = plan.input.open()?;
    let redirect = |command: &mut Command| {
        command.stdin(input).stdout(Stdio::null()).stderr(Stdio::null());
    };
    let mut options = heapsmith_tracer::Options::default();
    (options.tracer, options.accesses) = record::method(None, arguments.accesses);
    (options.drive, options.other_traces) = (plan.drive.clone(), false);
    options.drive.iter_mut().for_each(|drive| drive.quiet = true);
    let recording = heapsmith_tracer::record_redirected(command, redirect, trace, &options, &tell)?;
    record::remarks(&recording).for_each(|remark| tell(&remark));
    ensure!(
        recording.status.success() || plan.allows_failure,
        "the command failed while it was recorded ({}); `heapsmith record` shows its output",
        recording.status
    );
    Ok(())
}

/// The allocator's files are the very ones that were measured.
fn publish(tuning: &Tuning, json: &str, allocator: &Path, trace: &Path) -> Result<()> {
    let report = Report::of_tuning(tuning)?;
    let texts = [(REPORT_FILE.into(), report.html()), (RESULTS_FILE.into(), json.into())];
    let texts = texts.into_iter().chain(report.files()?);
    let mut files: Vec<(String, Vec<u8>)> = texts.map(|(name, text)| (name, text.into())).collect();
    for entry in fs::read_dir(allocator)? {
        let entry = entry?;
        files.push((entry.file_name().to_string_lossy().into_owned(), fs::read(entry.path())?));
    }
    let destination = tuning.folder.join(TRACE_FILE);
    let unwritable = || format!("cannot write {}", destination.display());
    let copy = || {
        fs::create_dir_all(tuning.folder)?;
        let staged = StagedFile::create(&destination)?;
        std::io::copy(&mut File::open(trace)?, &mut staged.file()).map(|_| staged)
    };
    undivided(|| {
        let staged = copy().with_context(unwritable)?;
        write_folder(tuning.folder, &files)?;
        staged.commit().with_context(unwritable)
    })
}
