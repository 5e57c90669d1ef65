//! The memory that a replay predicts, beside the real program's heap.

use anyhow::{Context, Result};
use heapsmith_simulator::Contender;

use crate::cells::MIB;
use crate::commands::{INPUTS, argument_for, compare, figure};
use crate::generated::{BALANCED, Generator, Variant};
use crate::workloads::{Recorded, Workload};

const RUNS: usize = 3;
const TOLERATED_SHARE: f64 = 0.15;
const TOLERATED_BYTES: f64 = 2.0 * MIB;

/// The median peak and mean of the program's heap on its training input.
fn real_heap(recorded: &Recorded, contender: &Contender) -> Result<[f64; 2]> {
    let (meter, file) = (format!("{INPUTS}/heap_meter.py"), recorded.folder.path().join("heap"));
    let wrapper = ["/usr/bin/python3", "-S", &meter, file.to_str().context("TMPDIR is not text")?];
    let mut figures = [Vec::new(), Vec::new()];
    for _ in 0..RUNS {
        recorded.plan_for("training", &wrapper)?.run_once(contender)?;
        for (list, word) in figures.iter_mut().zip(std::fs::read_to_string(&file)?.split(' ')) {
            list.push(word.trim().parse::<f64>()?);
        }
    }
    Ok(figures.map(|mut list| *list.select_nth_unstable_by(RUNS / 2, f64::total_cmp).1))
}

pub fn report(
    recordings: &[Recorded],
    peers: &[Contender],
    generator: &mut Generator,
) -> Result<()> {
    println!("## Predicted and real heaps, in MiB\n");
    println!(
        "| program | allocator | predicted peak | real peak | predicted mean | real mean | both within 15 % or 2 MiB |"
    );
    println!("|---|---|---|---|---|---|---|");
    for recorded in recordings {
        let generated = generator.get(recorded, BALANCED)?;
        let contenders = [peers, &[generated.contender()?]].concat();
        let mut names: Vec<String> = contenders.iter().map(argument_for).collect::<Result<_>>()?;
        names.push(format!("design:{}", generated.design().display()));
        let predictions = compare(&recorded.training(), &names, &["--placement-only"])?;
        let mut heaps = (contenders.iter())
            .map(|contender| Ok((contender.name(), real_heap(recorded, contender)?)))
            .collect::<Result<Vec<_>>>()?;
        heaps.push(("balanced, by the estimator", heaps[peers.len()].1));
        for ((name, [real_peak, real_mean]), predicted) in heaps.into_iter().zip(&predictions) {
            let peak = figure(predicted, "peak_footprint_bytes")?;
            let mean = figure(predicted, "mean_footprint_bytes")?;
            let is_close =
                [(peak, real_peak), (mean, real_mean)].iter().all(|(predicted, real)| {
                    (predicted - real).abs() <= TOLERATED_BYTES.max(TOLERATED_SHARE * real)
                });
            let cells =
                [peak, real_peak, mean, real_mean].map(|bytes| format!("{:.1}", bytes / MIB));
            let verdict = if is_close { "yes" } else { "no" };
            println!("| {} | {name} | {} | {verdict} |", recorded.workload, cells.join(" | "));
        }
    }
    println!();
    Ok(())
}

/// The designs are trained on a smaller load, with no FLUSHALL.
pub fn report_flushed_redis(generator: &mut Generator) -> Result<()> {
    const MEMORY: Variant = ("memory", &["--goal", "memory"]);
    let recorded = Workload::Redis.record()?;
    println!("## Redis 12 s after FLUSHALL\n\n| allocator | resident MiB |\n|---|---|");
    let [balanced, memory] = [BALANCED, MEMORY].map(|it| generator.get(&recorded, it)?.contender());
    for contender in [Contender::current(), balanced?, memory?] {
        let output = recorded.plan_for("flushed", &[])?.run_once(&contender)?.output;
        println!("| {} | {:.1} |", contender.name(), output.trim().parse::<f64>()? / MIB);
    }
    println!();
    Ok(())
}
