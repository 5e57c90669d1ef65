//! Cachegrind's count of first-level data misses in the real runs.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use heapsmith_synth::Design;

use super::Made;
use crate::cachegrind::{self, CACHEGRIND, L1D_MISSES};
use crate::peers::{MIMALLOC_2, MIMALLOC_3, Peer};
use crate::programs;
use crate::workloads::Recorded;

pub fn report(recordings: &[Recorded], peers: &[Peer]) -> Result<()> {
    println!("## Misses under Cachegrind\n");
    println!(
        "| program | groups | million L1d misses | / plain | / mimalloc 2 | / mimalloc 3 |\n|---|---|---|---|---|---|"
    );
    for recorded in recordings {
        let grouped = Made::Grouped.library(recorded)?;
        let expected = programs::run_checked(recorded, &grouped)?.output;
        let count = |library: &Path| {
            let run = programs::run(recorded, library, &CACHEGRIND.map(String::from))?;
            ensure!(
                run.output == expected,
                "{} answers differently on {library:?}",
                recorded.workload
            );
            cachegrind::total(&recorded.home, L1D_MISSES)
        };
        let on_peer = |name: &str| {
            count(&peers.iter().find(|peer| peer.name == name).context("no such peer")?.library)
        };
        let groups = Design::load(&grouped.with_file_name("design.toml"))?.groups;
        let ours = count(&grouped)?;
        let plain = if groups.is_empty() { ours } else { count(&Made::Plain.library(recorded)?)? };
        println!(
            "| {} | {} | {:.2} | {:.3} | {:.3} | {:.3} |",
            recorded.workload,
            groups.iter().filter(|group| !group.classes.is_empty()).count(),
            ours / 1e6,
            ours / plain,
            ours / on_peer(MIMALLOC_2)?,
            ours / on_peer(MIMALLOC_3)?
        );
    }
    println!();
    Ok(())
}
