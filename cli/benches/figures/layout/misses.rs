//! Cachegrind's count of first-level data misses in the real runs.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use heapsmith_synth::Design;

use super::Made;
use crate::cachegrind::{self, CACHEGRIND, L1D_MISSES};
use crate::peers::{MIMALLOC_2, MIMALLOC_3, Peer};
use crate::programs;
use crate::support::{median, ratios};
use crate::workloads::Recorded;

const SERVER_RUNS: usize = 3;

pub fn report(recordings: &[Recorded], peers: &[Peer]) -> Result<()> {
    println!("## Misses under Cachegrind\n");
    println!(
        "| program | groups | million L1d misses | / plain | / mimalloc 2 | / mimalloc 3 |\n|---|---|---|---|---|---|"
    );
    for recorded in recordings {
        let grouped = Made::Grouped.library(recorded)?;
        let expected = programs::run_checked(recorded, &grouped)?.output;
        let count_once = |library: &Path| {
            let run = programs::run(recorded, library, &CACHEGRIND.map(String::from))?;
            ensure!(
                run.output == expected,
                "{} answers differently on {library:?}",
                recorded.workload
            );
            cachegrind::total(&recorded.home, L1D_MISSES)
        };
        // A server's client picks keys at random, and its requests arrive in other batches.
        let runs = if recorded.workload.is_server() { SERVER_RUNS } else { 1 };
        let count = |library: &Path| -> Result<Vec<f64>> {
            (0..runs).map(|_| count_once(library)).collect()
        };
        let on_peer = |name: &str| {
            count(&peers.iter().find(|peer| peer.name == name).context("no such peer")?.library)
        };
        let groups = Design::load(&grouped.with_file_name("design.toml"))?.groups;
        let ours = count(&grouped)?;
        let plain =
            if groups.is_empty() { ours.clone() } else { count(&Made::Plain.library(recorded)?)? };
        let ratio = |theirs: &[f64]| match theirs {
            [only] => format!("{:.3}", ours[0] / only),
            _ => ratios(&ours, theirs, 3),
        };
        println!(
            "| {} | {} | {:.2} | {} | {} | {} |",
            recorded.workload,
            groups.iter().filter(|group| !group.classes.is_empty()).count(),
            median(&ours) / 1e6,
            ratio(&plain),
            ratio(&on_peer(MIMALLOC_2)?),
            ratio(&on_peer(MIMALLOC_3)?)
        );
    }
    println!();
    Ok(())
}
