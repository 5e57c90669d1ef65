//! The real program on each allocator: cheap calls do not make a fast program if objects scatter.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use heapsmith_bench::{Benchmark, Difference, Figure, Outcome, OutputCheck, Plan};
use heapsmith_simulator::Contender;

use crate::cells::{MIB, mean, with_interval};
use crate::generated::{BALANCED, Generator};
use crate::workloads::{Recorded, Workload};

pub fn report(
    recordings: &[Recorded],
    peers: &[Contender],
    generator: &mut Generator,
    budget: Duration,
) -> Result<()> {
    println!("## Whole programs\n");
    println!(
        "| program | rounds | seconds | best peer | generated / best peer (95 % interval) | resident MiB | the peer's |"
    );
    println!("|---|---|---|---|---|---|---|");
    for recorded in recordings.iter().filter(|recorded| recorded.workload != Workload::Android) {
        let generated = generator.get(recorded, BALANCED)?.contender()?;
        let mut plan = recorded.plan(&[])?;
        plan.budget = budget;
        let found = benchmark(plan, &[peers, &[generated]].concat())?;
        let (ours, best) = (&found.results[peers.len()], fastest(&found.results[..peers.len()]));
        println!(
            "| {} | {} | {:.2} | {} | {} | {:.1} | {:.1} |",
            recorded.workload,
            found.rounds,
            seconds(ours),
            best.allocator,
            with_interval(time_difference(&found, ours, best).ratio, 3),
            resident_mib(ours),
            resident_mib(best)
        );
    }
    println!();
    Ok(())
}

/// As `heapsmith tune` runs it, but every contender must take over and give the very same answers.
pub fn benchmark(mut plan: Plan, contenders: &[Contender]) -> Result<Benchmark> {
    // The intervals then allow for more comparisons than any table makes, as those are of wall
    // time alone.
    plan.has_challenger = true;
    let found = Benchmark::run(&plan, contenders, &|_, _| ())?;
    let command = found.command.join(" ");
    if let Some((name, flag)) =
        found.results.iter().find_map(|it| Some((&it.allocator, it.flag.as_ref()?)))
    {
        bail!("`{command}` on {name}: {flag}");
    }
    ensure!(found.output_check == OutputCheck::Exact, "`{command}` has no steady answers");
    Ok(found)
}

pub fn time_difference(found: &Benchmark, ours: &Outcome, theirs: &Outcome) -> Difference {
    found.difference(ours, theirs, Figure::WallTime).expect("none is flagged")
}

fn seconds(outcome: &Outcome) -> f64 {
    mean(outcome.samples(Figure::WallTime))
}

pub fn resident_mib(outcome: &Outcome) -> f64 {
    mean(outcome.samples(Figure::PeakMemory)) / MIB
}

pub fn fastest(peers: &[Outcome]) -> &Outcome {
    let least = peers.iter().min_by(|one, other| seconds(one).total_cmp(&seconds(other)));
    least.expect("there are peers")
}
