//! Cachegrind's count of first-level data misses in the real runs.

use anyhow::{Context, Result, ensure};
use heapsmith_simulator::Contender;
use heapsmith_synth::Design;

use super::{GROUPED, PLAIN};
use crate::cachegrind::{self, CACHEGRIND, L1D_MISSES};
use crate::cells::{mean, ratio};
use crate::generated::Generator;
use crate::peers::{MIMALLOC_2, MIMALLOC_3};
use crate::workloads::Recorded;

const SERVER_RUNS: usize = 3;

pub fn report(
    recordings: &[Recorded],
    peers: &[Contender],
    generator: &mut Generator,
) -> Result<()> {
    println!("## Misses under Cachegrind\n");
    println!(
        "| program | groups | million L1d misses | / plain | / mimalloc 2 | / mimalloc 3 |\n|---|---|---|---|---|---|"
    );
    let peer = |name| peers.iter().find(|peer| peer.name() == name).context("no such peer");
    for recorded in recordings {
        let expected = recorded.plan(&[])?.run_once(&Contender::current())?.output;
        let count = |contender: &Contender| misses(recorded, contender, &expected);
        let grouped = generator.get(recorded, GROUPED)?;
        let groups = Design::load(&grouped.design())?.groups;
        let ours = count(&grouped.contender()?)?;
        let plain = match groups.is_empty() {
            true => ours.clone(),
            false => count(&generator.get(recorded, PLAIN)?.contender()?)?,
        };
        println!(
            "| {} | {} | {:.2} | {} | {} | {} |",
            recorded.workload,
            groups.iter().filter(|group| !group.classes.is_empty()).count(),
            mean(&ours) / 1e6,
            ratio(&ours, &plain, 3),
            ratio(&ours, &count(peer(MIMALLOC_2)?)?, 3),
            ratio(&ours, &count(peer(MIMALLOC_3)?)?, 3)
        );
    }
    println!();
    Ok(())
}

/// One count for each run.
fn misses(recorded: &Recorded, contender: &Contender, expected: &str) -> Result<Vec<f64>> {
    let workload = recorded.workload;
    // Whether it takes over cannot be seen through Valgrind.
    recorded.plan(&[])?.try_out(contender)?;
    let count = |_| {
        let output = recorded.plan(&CACHEGRIND)?.run_once(contender)?.output;
        ensure!(output == expected, "{workload} answers differently on {}", contender.name());
        cachegrind::total(&recorded.home, L1D_MISSES)
    };
    // A server's client picks keys at random, and its requests arrive in other batches.
    (0..if workload.is_server() { SERVER_RUNS } else { 1 }).map(count).collect()
}
