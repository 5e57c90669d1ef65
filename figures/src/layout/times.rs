//! The real programs' run times and memory, with and without groups.

use std::time::Duration;

use anyhow::Result;
use heapsmith_simulator::Contender;

use super::{GROUPED, PLAIN};
use crate::cells::with_interval;
use crate::generated::{Generator, Variant};
use crate::programs::{benchmark, fastest, resident_mib, time_difference};
use crate::workloads::Recorded;

const GROUPED_FOR_SPEED: Variant =
    ("grouped for speed", &["--no-timing", "--groups", "--goal", "speed"]);

pub fn report(
    recordings: &[Recorded],
    peers: &[Contender],
    generator: &mut Generator,
    budget: Duration,
) -> Result<()> {
    println!("## Run time with groups\n");
    println!(
        "| program | rounds | best peer | `balanced` / plain | `balanced` / best peer | `speed` / best peer | resident MiB: plain, `balanced`, `speed`, the peer |"
    );
    println!("|---|---|---|---|---|---|---|");
    for recorded in recordings {
        let mut contenders = peers.to_vec();
        for variant in [PLAIN, GROUPED, GROUPED_FOR_SPEED] {
            contenders.push(generator.get(recorded, variant)?.contender()?);
        }
        let mut plan = recorded.plan(&[])?;
        plan.budget = budget;
        let found = benchmark(plan, &contenders)?;
        let [on_peers @ .., plain, grouped, speed] = &found.results[..] else { unreachable!() };
        let best = fastest(on_peers);
        let ratio = |ours, theirs| with_interval(time_difference(&found, ours, theirs).ratio, 3);
        println!(
            "| {} | {} | {} | {} | {} | {} | {} |",
            recorded.workload,
            found.rounds,
            best.allocator,
            ratio(grouped, plain),
            ratio(grouped, best),
            ratio(speed, best),
            [plain, grouped, speed, best].map(|it| format!("{:.1}", resident_mib(it))).join(", ")
        );
    }
    println!();
    Ok(())
}
