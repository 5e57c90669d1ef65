//! The generated allocators against their peers, in replay of the held-out traces.

use std::time::Instant;

use anyhow::Result;
use heapsmith_simulator::Contender;

use crate::cells::{MIB, mean, ratio};
use crate::comparison::{Comparison, Figures};
use crate::generated::Generator;
use crate::workloads::Recorded;

/// In a heap below this, fixed costs outweigh what a design can save.
const SMALL_HEAP_MIB: f64 = 8e6 / MIB;

/// A heading and a value.
type Cell = (String, String);

pub fn report(
    recordings: &[Recorded],
    peers: &[Contender],
    generator: &mut Generator,
) -> Result<()> {
    let mut comparisons = Vec::new();
    for recorded in recordings {
        let start = Instant::now();
        comparisons.push(Comparison::run(recorded, peers, generator)?);
        eprintln!("Compared on {} in {:.0?}", recorded.workload, start.elapsed());
    }
    print_table("Nanoseconds per call", &comparisons, times);
    print_table("Peak MiB", &comparisons, footprints);
    print_table("Ratios", &comparisons, ratios);

    let gains: Vec<f64> = comparisons.iter().map(speed_gain).collect();
    println!("Fastest peer / speed has a geometric mean of {:.2}.\n", mean(&gains));
    Ok(())
}

fn print_table(title: &str, comparisons: &[Comparison], cells: fn(&Comparison) -> Vec<Cell>) {
    println!("## {title}\n");
    for (index, comparison) in comparisons.iter().enumerate() {
        let (headings, values): (Vec<String>, Vec<String>) = cells(comparison).into_iter().unzip();
        if index == 0 {
            println!(
                "| workload | {} |\n|---|{}",
                headings.join(" | "),
                "---|".repeat(headings.len())
            );
        }
        println!("| {} | {} |", comparison.workload, values.join(" | "));
    }
    println!();
}

fn times(comparison: &Comparison) -> Vec<Cell> {
    comparison.real().map(|one| (one.name.clone(), format!("{:.1}", one.nanoseconds()))).collect()
}

fn footprints(comparison: &Comparison) -> Vec<Cell> {
    let all = comparison.real().chain([&comparison.tlsf]).map(|one| (&*one.name, one.mib()));
    all.chain([("aligned live", comparison.aligned_live_mib())])
        .map(|(name, mib)| (name.to_owned(), format!("{mib:.2}")))
        .collect()
}

fn time_ratio(ours: &Figures, theirs: &Figures) -> f64 {
    mean(&ours.latency_ns.round_means) / mean(&theirs.latency_ns.round_means)
}

fn speed_gain(comparison: &Comparison) -> f64 {
    let [_, speed, ..] = &comparison.generated;
    time_ratio(comparison.peer_with_least(Figures::nanoseconds), speed)
}

fn ratios(comparison: &Comparison) -> Vec<Cell> {
    let [balanced, speed, memory, hardened, untrained] = &comparison.generated;
    let fastest = comparison.peer_with_least(Figures::nanoseconds);
    let smallest = comparison.peer_with_least(Figures::mib);
    let with_interval = |ours: &Figures, theirs: &Figures| {
        ratio(&ours.latency_ns.round_means, &theirs.latency_ns.round_means, 2)
    };
    let time_and_memory = |ours: &Figures, theirs: &Figures| {
        format!("{:.2}, {:.2}", time_ratio(ours, theirs), ours.mib() / theirs.mib())
    };
    let live = comparison.aligned_live_mib();
    let remark = if live > SMALL_HEAP_MIB { "" } else { " (small heap)" };
    let millions = comparison.training_calls as f64 / 1e6;
    [
        (
            "balanced / fastest peer, time",
            format!("{} {}", with_interval(balanced, fastest), fastest.name),
        ),
        (
            "balanced / smallest peer, memory",
            format!("{:.3} {}", balanced.mib() / smallest.mib(), smallest.name),
        ),
        ("fastest peer / speed, time", with_interval(fastest, speed)),
        (
            "speed / fastest peer, p99.9",
            (speed.latency_ns.p99_9.zip(fastest.latency_ns.p99_9))
                .map_or("-".into(), |(ours, theirs)| format!("{:.2}", ours / theirs)),
        ),
        ("memory / aligned live", format!("{:.3}{remark}", memory.mib() / live)),
        (
            "untrained / mimalloc 2: time, memory",
            time_and_memory(untrained, comparison.mimalloc_2()),
        ),
        ("hardened / balanced: time, memory", time_and_memory(hardened, balanced)),
        ("slowest synth, seconds", format!("{:.1}", comparison.synth_seconds)),
        ("million calls", format!("{millions:.3}")),
    ]
    .map(|(heading, value)| (heading.to_owned(), value))
    .into()
}
