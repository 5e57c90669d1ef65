//! Measures the figures in `docs/benchmarks.md` and prints them as Markdown.
//!
//! `cargo bench --bench figures [-- PART... WORKLOAD... lib:PATH...]`, with the parts of [`PARTS`]. Run nothing
//! else meanwhile.

mod access_cost;
mod accuracy;
mod allocators;
mod bare;
mod models;
mod placement;
mod plain_loop;
mod prediction;
mod programs;
mod recording;
mod simulation_speed;
mod subjects;
mod support;
mod workloads;

use anyhow::{Result, ensure};

use crate::workloads::{Recorded, Workload};

const WORKLOADS: [Workload; 3] = [Workload::Sqlite, Workload::Redis, Workload::CPython];
const WORKLOAD_PARTS: [&str; 6] =
    ["allocators", "bare", "programs", "placement", "models", "recording"];
const SUBJECT_PARTS: [&str; 3] = ["accuracy", "prediction", "speed"];
const PARTS: [&[&str]; 3] = [&WORKLOAD_PARTS, &SUBJECT_PARTS, &["long", "tracers"]];
/// Redis's trace varies from run to run, so each workload is recorded and designed for afresh.
const RECORDINGS: usize = 3;

fn main() -> Result<()> {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [mode, trace] = &arguments[..]
        && mode == plain_loop::ARGUMENT
    {
        return plain_loop::run(trace.as_ref());
    }
    if let [part, training, held_out] = &arguments[..]
        && part == "bare"
        && training.ends_with(".hst")
    {
        return bare::report(training.as_ref(), held_out.as_ref());
    }
    let (libraries, parts): (Vec<String>, Vec<String>) =
        arguments.into_iter().partition(|argument| argument.starts_with("lib:"));
    let is_named =
        |workload: &Workload, word: &String| format!("{workload:?}").eq_ignore_ascii_case(word);
    let (names, parts): (Vec<String>, Vec<String>) = parts
        .into_iter()
        .partition(|word| WORKLOADS.iter().any(|workload| is_named(workload, word)));
    let known = PARTS.concat();
    ensure!(parts.iter().all(|part| known.contains(&part.as_str())), "the parts are {known:?}");
    let wanted = |part: &str| parts.is_empty() || parts.iter().any(|named| named == part);

    let uses_workloads = WORKLOAD_PARTS.into_iter().any(wanted);
    let is_chosen = |workload: &Workload| {
        uses_workloads && (names.is_empty() || names.iter().any(|name| is_named(workload, name)))
    };
    for workload in WORKLOADS.into_iter().filter(is_chosen) {
        let count = if wanted("allocators") { RECORDINGS } else { 1 };
        let recordings: Vec<Recorded> =
            (0..count).map(|_| workload.record()).collect::<Result<_>>()?;
        println!("## {workload:?}\n");
        if wanted("allocators") {
            allocators::report(&recordings, &libraries)?;
        }
        if wanted("bare") {
            bare::report(&recordings[0].training(), &recordings[0].held_out())?;
        }
        if wanted("programs") {
            programs::report(workload, &recordings[0])?;
        }
        if wanted("placement") {
            placement::report(&recordings[0])?;
        }
        if wanted("models") {
            models::report(&recordings[0])?;
        }
        if wanted("recording") {
            recording::report(workload, &recordings[0])?;
        }
    }
    if wanted("long") {
        recording::report_long_trace()?;
    }
    if SUBJECT_PARTS.into_iter().any(wanted) {
        let subjects = subjects::record_all()?;
        type Report = fn(&[subjects::Subject]) -> Result<()>;
        let reports: [Report; 3] = [accuracy::report, prediction::report, simulation_speed::report];
        for (_, report) in SUBJECT_PARTS.into_iter().zip(reports).filter(|(part, _)| wanted(part)) {
            report(&subjects)?;
        }
    }
    if wanted("tracers") {
        access_cost::report()?;
    }
    Ok(())
}
