//! Threaded programs on each allocator, with the threads that they were trained with and four times as many.

use std::time::Duration;

use anyhow::Result;
use heapsmith_bench::{Figure, Outcome};
use heapsmith_simulator::Contender;
use heapsmith_synth::LIBRARY_FILE;

use crate::cells::{mean, ratio};
use crate::generated::{BALANCED, Generator};
use crate::programs::{benchmark, fastest, mean_mib, smallest};
use crate::workloads::{Recorded, Workload};

pub const WORKLOADS: [Workload; 10] = [
    Workload::Pipeline,
    Workload::Table,
    Workload::Churn,
    Workload::Pool,
    Workload::Buffers,
    Workload::Memcached,
    Workload::Ripgrep,
    Workload::Lld,
    Workload::Xz,
    Workload::Rocksdb,
];

pub fn report(
    recordings: &[Recorded],
    peers: &[Contender],
    generator: &mut Generator,
    budget: Duration,
) -> Result<()> {
    let unrelated = generator.get(&Workload::Sqlite.record()?, BALANCED)?.folder.join(LIBRARY_FILE);
    let unrelated = Contender::library("unrelated", &unrelated)?;
    println!("## Threaded programs\n");
    println!(
        "| program | threads | rounds | seconds | fastest peer | time / its | mean MiB | smallest peer | memory / its \
         | time / unrelated design's | memory / unrelated design's |"
    );
    println!("|---|---|---|---|---|---|---|---|---|---|---|");
    for recorded in recordings {
        let designs = [generator.get(recorded, BALANCED)?.contender()?, unrelated.clone()];
        for (input, threads) in [("timed", "as trained"), ("crowded", "4 times")] {
            let mut plan = recorded.plan_for(input, &[])?;
            plan.budget = budget;
            let found = benchmark(plan, &[peers, &designs].concat())?;
            let (others, [ours, unrelated]) = found.results.split_last_chunk().expect("both ran");
            let (fastest, smallest) = (fastest(others), smallest(others));
            let over =
                |other: &Outcome, figure| ratio(ours.samples(figure), other.samples(figure), 2);
            println!(
                "| {} | {threads} | {} | {:.2} | {} | {} | {:.1} | {} | {} | {} | {} |",
                recorded.workload,
                found.rounds,
                mean(ours.samples(Figure::WallTime)),
                fastest.allocator,
                over(fastest, Figure::WallTime),
                mean_mib(ours),
                smallest.allocator,
                over(smallest, Figure::MeanMemory),
                over(unrelated, Figure::WallTime),
                over(unrelated, Figure::MeanMemory)
            );
        }
    }
    println!();
    Ok(())
}
