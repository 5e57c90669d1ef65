//! Measures the figures in `docs/results` and prints them as Markdown.
//!
//! The rounds, the meter and the statistics are those of [`heapsmith_bench`], and all else is asked
//! of the `heapsmith` command. So the figures come from the code that users run.
//!
//! `cargo bench --bench figures [-- WORD...]`. Run nothing else meanwhile. Each word is one of:
//!
//! - a part of [`PARTS`], or a [`Workload`], to run only those named;
//! - `lib:PATH`, a further peer;
//! - `android:PATH`, the log for the `android` workload, which is left out without it;
//! - `seconds:N`, the time that `programs`, `threads`, `times`, `prediction`, `blind`, `fitted` and `kinds` spend on each program, if that is enough for
//!   the fewest rounds that can show a difference.

mod access_cost;
mod accuracy;
mod allocators;
mod cache;
mod cachegrind;
mod cells;
mod commands;
mod comparison;
mod footprints;
mod freestanding;
mod generated;
mod inlining;
mod kinds;
mod layout;
mod models;
mod options;
mod peers;
mod placement;
mod plain_loop;
mod prediction;
mod programs;
mod recording;
mod sampling;
mod simulation_speed;
mod subjects;
mod threads;
mod workloads;

use anyhow::{Result, ensure};
use heapsmith_runner::{Role, Supervision};

use crate::generated::Generator;
use crate::options::Options;
use crate::subjects::Subject;
use crate::workloads::Workload;

const PEER_PARTS: [&str; 2] = ["allocators", "programs"];
const PEER_WORKLOADS: [Workload; 8] = [
    Workload::Sqlite,
    Workload::Speedtest1,
    Workload::Redis,
    Workload::CPython,
    Workload::Nginx,
    Workload::Memcached,
    Workload::Cxx,
    Workload::Android,
];
const THREAD_PARTS: [&str; 3] = ["threads", "footprints", "flushall"];
const LAYOUT_PARTS: [&str; 4] = ["misses", "halo", "tiers", "times"];
const TOOL_PARTS: [&str; 4] = ["freestanding", "placement", "models", "recording"];
const TOOL_WORKLOADS: [Workload; 3] = [Workload::Sqlite, Workload::Redis, Workload::CPython];
const SUBJECT_PARTS: [&str; 6] = ["accuracy", "prediction", "blind", "fitted", "kinds", "speed"];
const PARTS: [&[&str]; 6] = [
    &PEER_PARTS,
    &THREAD_PARTS,
    &LAYOUT_PARTS,
    &TOOL_PARTS,
    &SUBJECT_PARTS,
    &["long", "tracers", "inlining"],
];

fn main() -> Result<()> {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [mode, trace] = &arguments[..]
        && mode == plain_loop::ARGUMENT
    {
        return plain_loop::run(trace.as_ref());
    }
    // Without a supervisor, Ctrl-C would be ignored between timed runs.
    let supervision = Supervision::begin()?;
    // SAFETY: no thread has been started.
    match unsafe { supervision.split() }? {
        Role::Worker(worker) => worker.run(supervision, || report(&arguments), || (), || ())?,
        Role::Supervisor(status) => ensure!(status.success(), "the benchmark ended with {status}"),
    }
    Ok(())
}

fn report(arguments: &[String]) -> Result<()> {
    commands::build_heapsmith()?;
    if let [part, training, held_out] = arguments
        && part == "freestanding"
        && training.ends_with(".hst")
    {
        return freestanding::report(training.as_ref(), held_out.as_ref());
    }
    let options = Options::parse(arguments, &PARTS.concat())?;
    let wanted = |part: &str| options.wants(part);
    if wanted("programs") {
        let workloads = programs::WORKLOADS.into_iter().filter(|&one| options.includes(one));
        let peers = peers::all(&options.more_peers)?;
        programs::report(&Vec::from_iter(workloads), &peers, options.time_per_program)?;
    }
    if wanted("allocators") {
        report_replays(&options)?;
    }
    if THREAD_PARTS.into_iter().any(wanted) {
        report_threads(&options)?;
    }
    if LAYOUT_PARTS.into_iter().any(wanted) {
        report_layouts(&options)?;
    }
    if TOOL_PARTS.into_iter().any(wanted) {
        for workload in TOOL_WORKLOADS.into_iter().filter(|&one| options.includes(one)) {
            report_tools(workload, &options)?;
        }
    }
    if wanted("long") {
        recording::report_long_trace()?;
    }
    if wanted("accuracy") || wanted("speed") {
        let record = |program| Subject::of(program, &["all"]);
        let subjects = subjects::PROGRAMS.into_iter().map(record).collect::<Result<Vec<_>>>()?;
        if wanted("accuracy") {
            accuracy::report(&subjects)?;
        }
        if wanted("speed") {
            simulation_speed::report(&subjects)?;
        }
    }
    if wanted("prediction") {
        prediction::report("Prediction", &subjects::HELD_OUT, options.time_per_program)?;
    }
    if wanted("blind") {
        prediction::report("Blind test", &subjects::BLIND, options.time_per_program)?;
    }
    if wanted("fitted") {
        let programs = [subjects::PROGRAMS, subjects::FITTED].concat();
        prediction::report("Fitted programs", &programs, options.time_per_program)?;
    }
    if wanted("kinds") {
        let programs = [&subjects::HELD_OUT[..], &subjects::PROGRAMS[2..], &subjects::FITTED[..1]];
        kinds::report(&programs.concat(), options.time_per_program)?;
    }
    if wanted("inlining") {
        inlining::report()?;
    }
    if wanted("tracers") {
        access_cost::report()?;
    }
    Ok(())
}

fn report_replays(options: &Options) -> Result<()> {
    let mut recordings = Vec::new();
    for workload in PEER_WORKLOADS.into_iter().filter(|&one| options.includes(one)) {
        match (workload, &options.android_log) {
            (Workload::Android, Some(log)) => recordings.push(workload.import(log)?),
            (Workload::Android, None) => {
                println!("The android workload is left out: give its log as `android:PATH`.\n")
            }
            _ => recordings.push(workload.record()?),
        }
    }
    let (peers, mut generator) = (peers::all(&options.more_peers)?, Generator::new()?);
    allocators::report(&recordings, &peers, &mut generator)
}

fn report_threads(options: &Options) -> Result<()> {
    let (peers, generator) = (peers::all(&options.more_peers)?, &mut Generator::new()?);
    let record = || {
        let workloads = threads::WORKLOADS.into_iter().filter(|&one| options.includes(one));
        workloads.map(Workload::record).collect::<Result<Vec<_>>>()
    };
    if options.wants("threads") {
        threads::report(&record()?, &peers, generator, options.time_per_program)?;
    }
    if options.wants("footprints") {
        footprints::report(&record()?, &peers, generator)?;
    }
    if options.wants("flushall") {
        footprints::report_flushed_redis(generator)?;
    }
    Ok(())
}

fn report_layouts(options: &Options) -> Result<()> {
    let workloads = layout::WORKLOADS.into_iter().filter(|&one| options.includes(one));
    let recordings = workloads.map(Workload::record_accesses).collect::<Result<Vec<_>>>()?;
    let generator = &mut Generator::new()?;
    if options.wants("misses") {
        layout::misses::report(&recordings, &peers::all(&[])?, generator)?;
    }
    if options.wants("halo") {
        layout::halo::report(&recordings, generator)?;
    }
    if options.wants("tiers") {
        layout::tiers::report(&recordings, generator)?;
    }
    if options.wants("times") {
        let peers = peers::all(&options.more_peers)?;
        layout::times::report(&recordings, &peers, generator, options.time_per_program)?;
    }
    Ok(())
}

fn report_tools(workload: Workload, options: &Options) -> Result<()> {
    let recorded = workload.record()?;
    println!("## {workload}\n");
    if options.wants("freestanding") {
        freestanding::report(&recorded.training(), &recorded.held_out())?;
    }
    if options.wants("placement") {
        placement::report(&recorded)?;
    }
    if options.wants("models") {
        models::report(&recorded)?;
    }
    if options.wants("recording") {
        recording::report(&recorded)?;
    }
    Ok(())
}
