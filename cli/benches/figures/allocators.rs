//! The generated allocator against its peers, in replay of the held-out trace.

use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::support::{HEAPSMITH, MIB, median, output_of, ratios};
use crate::workloads::Recorded;

const PEERS: [&str; 5] = ["glibc", "jemalloc", "mimalloc", "tcmalloc", "tlsf"];

#[derive(Deserialize)]
struct Output {
    results: Vec<Row>,
}

#[derive(Deserialize)]
struct Row {
    peak_live_bytes: f64,
    peak_footprint_bytes: f64,
    latency_ns: Latency,
}

#[derive(Deserialize)]
struct Latency {
    round_means: Vec<f64>,
}

#[derive(Clone, Default)]
struct Samples {
    nanoseconds: Vec<f64>,
    mib: Vec<f64>,
}

pub fn report(recordings: &[Recorded], more_peers: &[String]) -> Result<()> {
    let peers: Vec<&str> = PEERS.into_iter().chain(more_peers.iter().map(String::as_str)).collect();
    let (mut samples, mut live) = (vec![Samples::default(); 1 + peers.len()], Vec::new());
    for recorded in recordings {
        let allocators = format!("lib:{},{}", recorded.library().display(), peers.join(","));
        let arguments = ["compare", "--json", "--rounds", "7", "--allocators", &allocators];
        let json = output_of(Command::new(HEAPSMITH).args(arguments).arg(recorded.held_out()))?;
        let Output { results } =
            serde_json::from_str(&json).with_context(|| format!("an allocator gave up: {json}"))?;
        live.push(results[0].peak_live_bytes / MIB);
        for (samples, row) in samples.iter_mut().zip(results) {
            samples.nanoseconds.extend(row.latency_ns.round_means);
            samples.mib.push(row.peak_footprint_bytes / MIB);
        }
    }

    let ours = &samples[0];
    println!(
        "| allocator | ns per call | generated / this | peak MiB | generated / this |\n|---|---|---|---|---|"
    );
    println!("| generated | {:.1} | | {:.2} | |", median(&ours.nanoseconds), median(&ours.mib));
    for (name, peer) in peers.iter().zip(&samples[1..]) {
        let speed = match &peer.nanoseconds[..] {
            [] => "model |".to_owned(),
            measured => {
                format!("{:.1} | {}", median(measured), ratios(&ours.nanoseconds, measured, 2))
            }
        };
        println!(
            "| {name} | {speed} | {:.2} | {} |",
            median(&peer.mib),
            ratios(&ours.mib, &peer.mib, 3)
        );
    }
    println!("| live bytes | | | {:.2} | {} |\n", median(&live), ratios(&ours.mib, &live, 3));
    Ok(())
}
