//! Whether estimated cycles order allocators as the real programs' run times do.

use std::time::Duration;

use anyhow::Result;
use heapsmith_bench::Change;
use heapsmith_simulator::Contender;

use crate::cells::with_interval;
use crate::commands::{argument_for, compare, figure};
use crate::peers;
use crate::programs::{benchmark, time_difference};
use crate::subjects::{MORE_PROGRAMS, PROGRAMS, Subject};

/// Those by which the model's constants were chosen.
const FITTED: [&str; 4] = ["Lua", "xmllint", "records", "jq"];
const MACHINES: [&str; 2] = ["host", "generic"];

/// Two allocators whose run times differ beyond the noise.
struct Pair {
    is_fitted: bool,
    /// The faster one's time over the slower one's.
    measured: f64,
    /// The same on each of [`MACHINES`].
    estimated: [f64; 2],
}

fn pairs_of(subject: &Subject, budget: Duration) -> Result<Vec<Pair>> {
    let mut contenders = peers::all(&[])?;
    contenders.push(Contender::library("one_list", &subject.file("one_list.so"))?);
    let arguments: Vec<String> = contenders.iter().map(argument_for).collect::<Result<_>>()?;
    let simulated =
        compare(&subject.file("all.hst"), &arguments, &["--machine", &MACHINES.join(",")])?;
    let cycles = simulated.iter().map(|result| figure(result, "estimated_cycles"));
    let cycles: Vec<f64> = cycles.collect::<Result<_>>()?;
    let estimated = |one: usize, other: usize| {
        [0, contenders.len()].map(|first| cycles[first + one] / cycles[first + other])
    };
    let mut plan = subject.plan(&[])?;
    plan.budget = budget;
    let (found, mut pairs) = (benchmark(plan, &contenders)?, Vec::new());
    for (one, ours) in found.results.iter().enumerate() {
        let measured = with_interval(time_difference(&found, ours, &found.results[0]).ratio, 2);
        let [host, generic] = estimated(one, 0);
        println!(
            "| {} | {} | {measured} | {host:.2} | {generic:.2} |",
            subject.name, ours.allocator
        );
        for (other, theirs) in found.results.iter().enumerate() {
            let difference = time_difference(&found, ours, theirs);
            pairs.extend((difference.change == Change::Better).then(|| Pair {
                is_fitted: FITTED.contains(&subject.name),
                measured: difference.ratio.mean,
                estimated: estimated(one, other),
            }));
        }
    }
    Ok(pairs)
}

/// `budget` is for each program's timed runs.
pub fn report(budget: Duration) -> Result<()> {
    println!(
        "## Prediction\n\n| program | allocator | measured time / glibc's | on host | on generic |\n|---|---|---|---|---|"
    );
    let mut pairs = Vec::new();
    for program in PROGRAMS.into_iter().chain(MORE_PROGRAMS) {
        pairs.extend(pairs_of(&Subject::of(program, &["all"])?, budget)?);
    }
    println!(
        "\n| programs | machine | pairs | ordered rightly | error, median | nine in ten |\n|---|---|---|---|---|---|"
    );
    for (is_fitted, programs) in [(false, "held out"), (true, "fitted")] {
        let pairs = Vec::from_iter(pairs.iter().filter(|pair| pair.is_fitted == is_fitted));
        for (index, machine) in MACHINES.into_iter().enumerate() {
            let right = pairs.iter().filter(|pair| pair.estimated[index] < 1.0).count();
            let mut errors =
                Vec::from_iter(pairs.iter().map(|it| (it.estimated[index] - it.measured).abs()));
            errors.sort_by(f64::total_cmp);
            let [median, most] = [5, 9].map(|tenths| {
                errors.get(errors.len() * tenths / 10).map_or(f64::NAN, |it| 100.0 * it)
            });
            println!(
                "| {programs} | {machine} | {} | {right} | {median:.1} | {most:.1} |",
                pairs.len()
            );
        }
    }
    println!();
    Ok(())
}
