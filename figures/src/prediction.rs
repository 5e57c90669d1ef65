//! Whether estimated cycles order allocators as the real programs' run times do.

use anyhow::Result;
use heapsmith_bench::Change;
use heapsmith_simulator::Contender;

use crate::cells::with_interval;
use crate::commands::{argument_for, compare, figure};
use crate::peers::INSTALLED;
use crate::programs::{benchmark, time_difference};
use crate::subjects::Subject;

const ROUNDS: usize = 31;

pub fn report(subjects: &[Subject]) -> Result<()> {
    let (mut clear_pairs, mut misses) = (0, Vec::new());
    println!(
        "## Prediction\n\n| program | allocator | measured time / glibc's | estimated cycles / glibc's | L1d misses, millions |\n|---|---|---|---|---|"
    );
    for subject in subjects {
        let one_list = Contender::library("lib:one_list.so", &subject.file("one_list.so"));
        let contenders = INSTALLED.map(Contender::parse).into_iter().chain([one_list]);
        let contenders: Vec<Contender> = contenders.collect::<Result<_>>()?;
        let arguments: Vec<String> = contenders.iter().map(argument_for).collect::<Result<_>>()?;
        let simulated = compare(&subject.file("all.hst"), &arguments, &["--machine", "host"])?;
        let cycles = simulated.iter().map(|result| figure(result, "estimated_cycles"));
        let cycles: Vec<f64> = cycles.collect::<Result<_>>()?;
        let mut plan = subject.plan(&[])?;
        plan.rounds = Some(ROUNDS);
        let found = benchmark(plan, &contenders)?;

        for (one, ours) in found.results.iter().enumerate() {
            let name = &ours.allocator;
            println!(
                "| {} | {name} | {} | {:.2} | {:.1} |",
                subject.name,
                with_interval(time_difference(&found, ours, &found.results[0]).ratio, 2),
                cycles[one] / cycles[0],
                figure(&simulated[one], "l1d_misses")? / 1e6
            );
            for (other, theirs) in found.results.iter().enumerate() {
                if time_difference(&found, ours, theirs).change == Change::Better {
                    clear_pairs += 1;
                    let slower = &theirs.allocator;
                    let miss = format!("{name} is faster than {slower} on {}", subject.name);
                    misses.extend((cycles[one] >= cycles[other]).then_some(miss));
                }
            }
        }
    }
    println!(
        "\nOrdered correctly: {} of {clear_pairs} pairs that differ. Missed: {misses:?}\n",
        clear_pairs - misses.len()
    );
    Ok(())
}
