//! Whether the estimate orders allocators as the real programs' run times do, and holds them in its interval.

use std::time::Duration;

use anyhow::Result;
use heapsmith_bench::Change;
use heapsmith_simulator::{Contender, RunTime};
use heapsmith_synth::{Kinds, LIBRARY_FILE, Target, generate};
use serde_json::Value;

use crate::cells::{quantile, with_interval};
use crate::commands::{argument_for, compare, figure};
use crate::peers;
use crate::programs::{benchmark, time_difference};
use crate::sampling::Coverage;
use crate::subjects::{Program, Subject};

const KINDS: [&str; 2] = ["all", "sampled"];

/// Two allocators, of which the first ran faster.
struct Pair {
    is_beyond_noise: bool,
    /// The first's time over the second's.
    measured: f64,
    /// The same from each of [`KINDS`] of trace.
    estimated: [f64; 2],
}

/// The peers, the textbook allocator, and the generated one in each of its kinds.
fn contenders_for(subject: &Subject) -> Result<Vec<Contender>> {
    let mut contenders = peers::all(&[])?;
    contenders.push(Contender::library("one_list", &subject.file("one_list.so"))?);
    let plain = subject.synthesis()?.starts.remove(0).1;
    let changed = Kinds::CHOICES.map(|choice| (choice.name(), plain.with(&[choice])));
    let changed = changed.into_iter().filter(|(_, design)| *design != plain);
    for (index, (name, design)) in
        [("generated", plain.clone())].into_iter().chain(changed).enumerate()
    {
        let folder = subject.file(&format!("design-{index}"));
        generate(&design, Target::Linux, &folder)?;
        contenders.push(Contender::library(name, &folder.join(LIBRARY_FILE))?);
    }
    Ok(contenders)
}

fn pairs_of(subject: &Subject, budget: Duration, coverage: &mut Coverage) -> Result<Vec<Pair>> {
    let contenders = contenders_for(subject)?;
    let arguments: Vec<String> = contenders.iter().map(argument_for).collect::<Result<_>>()?;
    let [all, sampled] =
        KINDS.map(|kind| compare(&subject.file(&format!("{kind}.hst")), &arguments, &[]));
    let (all, sampled) = (all?, sampled?);
    coverage.add(&all, &sampled)?;
    let cycles = |results: &[Value]| -> Result<Vec<f64>> {
        results.iter().map(|result| figure(result, "estimated_cycles")).collect()
    };
    let cycles = [cycles(&all)?, cycles(&sampled)?];
    let estimated = |one: usize, other: usize| cycles.each_ref().map(|it| it[one] / it[other]);
    let mut plan = subject.plan(&[])?;
    plan.budget = budget;
    let (found, mut pairs) = (benchmark(plan, &contenders)?, Vec::new());
    for (one, ours) in found.results.iter().enumerate() {
        if one > 0 {
            let measured = with_interval(time_difference(&found, ours, &found.results[0]).ratio, 2);
            let [all, sampled] = estimated(one, 0);
            println!(
                "| {} | {} | {measured} | {all:.2} | {sampled:.2} |",
                subject.name, ours.allocator
            );
        }
        for (other, theirs) in found.results.iter().enumerate().filter(|(other, _)| *other != one) {
            let difference = time_difference(&found, ours, theirs);
            pairs.extend((difference.ratio.mean < 1.0).then(|| Pair {
                is_beyond_noise: difference.change == Change::Better,
                measured: difference.ratio.mean,
                estimated: estimated(one, other),
            }));
        }
    }
    Ok(pairs)
}

fn summary_row(pairs: &[Pair], kind: usize) -> String {
    let count = |pairs: &[&Pair], holds: &dyn Fn(&Pair) -> bool| {
        format!("{} of {}", pairs.iter().filter(|pair| holds(pair)).count(), pairs.len())
    };
    let those =
        |wanted: &dyn Fn(&Pair) -> bool| Vec::from_iter(pairs.iter().filter(|it| wanted(it)));
    let holds = |pair: &Pair, ratio: f64| {
        let [low, high] = RunTime::interval(pair.estimated[kind]);
        (low..=high).contains(&ratio)
    };
    let (differing, is_right) =
        (those(&|it| it.is_beyond_noise), |it: &Pair| it.estimated[kind] < 1.0);
    let errors =
        Vec::from_iter(differing.iter().map(|it| 100.0 * (it.estimated[kind] - it.measured).abs()));
    format!(
        "| {} | {} | {:.1} | {:.1} | {} | {} |",
        KINDS[kind],
        count(&differing, &is_right),
        quantile(&errors, 0.5),
        quantile(&errors, 0.9),
        count(&those(&|_| true), &|it| holds(it, it.measured)),
        count(&those(&|it| !holds(it, 1.0)), &is_right)
    )
}

/// `budget` is for each program's timed runs.
pub fn report(title: &str, programs: &[Program], budget: Duration) -> Result<()> {
    println!(
        "## {title}\n\n| program | allocator | measured time / glibc's | from all accesses | from sampled ones |\n|---|---|---|---|---|"
    );
    let (mut pairs, mut coverage) = (Vec::new(), Coverage::default());
    for &program in programs {
        pairs.extend(pairs_of(&Subject::of(program, &KINDS)?, budget, &mut coverage)?);
    }
    println!(
        "\n| accesses | differing pairs ordered rightly | median error | nine in ten within | all pairs within the interval \
         | right where it tells them apart |\n|---|---|---|---|---|---|\n{}\n{}\n",
        summary_row(&pairs, 0),
        summary_row(&pairs, 1)
    );
    coverage.report();
    Ok(())
}
