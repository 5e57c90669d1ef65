//! `heapsmith demo`: the whole job on the embedded SQLite, in one screen.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use heapsmith_reports::{Compared, Report, overview_text, quoted};
use heapsmith_simulator::{Comparer, Contender, Lineup, Options};
use heapsmith_synth::{LIBRARY_FILE, Request, Requirements, Target, generate};
use heapsmith_trace::Trace;
use heapsmith_tracer::DynamoRio;
use heapsmith_tuning::GENERATED;

use crate::arguments::{DemoArguments, Reporting};
use crate::commands::tune::REPORT_FILE;
use crate::output::folder::Folder;
use crate::output::print;
use crate::output::progress::with_progress;
use crate::process::out_of_memory;

const TRAINING: [&str; 3] = ["demo-workload", "30000", "1"];
const HELD_OUT: [&str; 3] = ["demo-workload", "50000", "2"];
/// Short, since every access is recorded.
const WITH_ACCESSES: [&str; 3] = ["demo-workload", "500", "3"];
/// Those that Unikraft can be built with.
const MODELS: &str = "tlsf,bbuddy,tinyalloc,region";
/// For a machine that has no access tracer yet.
const STORED_ACCESSES: &[u8] = include_bytes!("../../../traces/lua-list.hst");

pub fn run(arguments: &DemoArguments) -> Result<()> {
    let kept = Folder::new(arguments.output.as_deref())?;
    let folder = kept.path();

    print("1. Record SQLite on two different inputs.\n")?;
    let (training, _) = record(&folder.join("training.hst"), &[], TRAINING)?;
    let (held_out, expected) = record(&folder.join("held-out.hst"), &[], HELD_OUT)?;

    print("2. Generate an allocator from the first.\n")?;
    let request = Request::new(Requirements::new(None, None, Target::Linux));
    let synthesis = with_progress(|progress| request.run(vec![training], Vec::new(), progress))?;
    generate(&synthesis.design, Target::Linux, &folder.join("allocator"))?;
    let library = Path::new("./allocator").join(LIBRARY_FILE);

    print("3. Replay the second on it and on the others.\n")?;
    print(&comparison(folder, held_out, &folder.join(&library))?)?;

    print("4. Run SQLite on it.\n")?;
    let mut workload = Command::new(std::env::current_exe()?);
    workload.current_dir(folder).args(HELD_OUT).arg("--expect-generated");
    let actual = capture(workload.env("LD_PRELOAD", &library))?;
    ensure!(
        actual == expected,
        "SQLite answered\n{actual}on the generated allocator, and\n{expected}without it"
    );
    print(&format!(
        "   {actual}   Verified: the generated malloc took over, and the answers are the same.\n"
    ))?;
    print(&next_steps(arguments.output.as_deref()))
}

/// The trace, and what the workload printed.
fn record(path: &Path, options: &[&str], workload: [&str; 3]) -> Result<(Trace, String)> {
    let program = std::env::current_exe()?;
    let mut command = Command::new(&program);
    command.arg("record").args(options).arg("--output").arg(std::path::absolute(path)?);
    let answer = capture(command.arg("--").arg(&program).args(workload))?;
    Ok((Trace::open(path)?, answer))
}

fn capture(step: &mut Command) -> Result<String> {
    let output = step.stdin(Stdio::null()).output()?;
    ensure!(
        output.status.success(),
        "the demo stopped at a step that failed ({}): {}",
        output.status,
        String::from_utf8_lossy(&output.stderr).trim_end()
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// Writes the report, and returns its gist.
fn comparison(folder: &Path, held_out: Trace, library: &Path) -> Result<String> {
    let installed = Lineup::installed();
    let mut contenders = vec![Contender::library(GENERATED, library)?];
    contenders.extend(installed.real().chain(Contender::parse_list(MODELS)?));
    let mut options = Options::default();
    options.smallest_heap = true;
    let timed = compare(options, held_out, &contenders)?;
    let reporting = Reporting { report: Some(folder.join(REPORT_FILE)), export: None };
    reporting.write(|| Report::of_comparisons(std::slice::from_ref(&timed)))?;

    let path = folder.join("accesses.hst");
    let (accesses, source) = if DynamoRio::find().is_ok_and(|tracer| tracer.is_built()) {
        (record(&path, &["--accesses", "all"], WITH_ACCESSES)?.0, "every access of a short run")
    } else {
        std::fs::write(&path, STORED_ACCESSES)?;
        (Trace::open(&path)?, "a stored recording of Lua, as no access tracer is built yet")
    };
    let mut options = Options::default();
    options.timing = false;
    let simulated = compare(options, accesses, &contenders)?;
    let absent = match installed.skipped.len() {
        0 => String::new(),
        count => format!("   {count} more allocators are not installed: see `heapsmith doctor`.\n"),
    };
    Ok(format!(
        "{}   Simulated times rank the models only, not real code.\n   \
         The misses are from {source}.\n{absent}",
        overview_text(&timed.1, &simulated.1)
    ))
}

fn next_steps(kept: Option<&Path>) -> String {
    let files = match kept.map(quoted) {
        Some(folder) => format!("Read {folder}/{REPORT_FILE}, and the C in {folder}/allocator."),
        None => "Keep the report and the generated C: heapsmith demo -o DIR".to_owned(),
    };
    format!(
        "\nNext:\n  {files}\n  Try it on your own program: heapsmith tune -o tuned -- PROGRAM ARGUMENTS\n"
    )
}

fn compare(options: Options, trace: Trace, contenders: &[Contender]) -> Result<Compared> {
    out_of_memory::end_with_an_error();
    let comparer = Comparer::new(options)?;
    with_progress(|progress| comparer.compare_program(vec![trace], contenders, progress))
}
