//! What recording costs, in time beside heaptrack and in room on disk and in memory.

use std::path::Path;

use anyhow::{Result, ensure};
use heapsmith_bench::in_shuffled_rounds;
use heapsmith_trace::Trace;

use crate::cells::{MIB, mean, ratio};
use crate::commands::{heapsmith, measure, output_of, script, within};
use crate::workloads::{Recorded, Workload};

const ROUNDS: usize = 15;
const LONG_CALLS: u64 = 500_000_000;

pub fn report(recorded: &Recorded) -> Result<()> {
    let [calls_path, stacks_path, peer_path] = ["calls.hst", "stacks.hst", "peer"]
        .map(|name| recorded.folder.path().join(name).display().to_string());
    let recorders: [&[&str]; 4] = [
        &[],
        &[heapsmith(), "record", "--no-stacks", "-o", &calls_path],
        &[heapsmith(), "record", "-o", &stacks_path],
        &["heaptrack", "-o", &peer_path],
    ];
    let program = match recorded.workload {
        Workload::Redis => script("redis-to-the-end"),
        other => other.script(),
    };
    let seconds = in_shuffled_rounds(ROUNDS, &recorders, |&recorder| {
        let mut command = within(&recorded.home, &[&program])?;
        Ok(measure(command.args(["run", "held-out"]).args(recorder))?.seconds)
    })?;
    let [native, calls, stacks, peer] = &seconds[..] else { unreachable!() };
    // Of the means, since noise can make a round's own difference negative.
    let added = |seconds| mean(seconds) - mean(native);

    println!(
        "| recorded | seconds | this / native | added / heaptrack's added | bytes per call |\n|---|---|---|---|---|"
    );
    println!("| not at all | {:.2} | | | |", mean(native));
    for (name, seconds, path) in
        [("without stacks", calls, calls_path), ("with stacks", stacks, stacks_path)]
    {
        let (slowdown, share) = (ratio(seconds, native, 2), added(seconds) / added(peer));
        let bytes = bytes_per_call(path.as_ref())?;
        println!("| {name} | {:.2} | {slowdown} | {share:.2} | {bytes:.2} |", mean(seconds));
    }
    println!("| by heaptrack | {:.2} | {} | | |\n", mean(peer), ratio(peer, native, 2));
    Ok(())
}

fn bytes_per_call(path: &Path) -> Result<f64> {
    Ok(path.metadata()?.len() as f64 / Trace::open(path)?.summary().calls() as f64)
}

/// The tests' `churn` program frees and allocates at random, so its trace compresses poorly.
pub fn report_long_trace() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../cli/tests/programs/churn.c");
    output_of(&mut within(folder.path(), &["cc", "-O2", "-o", "churn", source])?)?;
    let calls = LONG_CALLS.to_string();
    let steps: [&[&str]; 3] = [
        &["record", "./churn", &calls],
        &["info", "trace.hst"],
        &["compare", "trace.hst", "--allocators", "glibc,tlsf", "--placement-only"],
    ];
    println!("## {calls} calls\n\n| command | resident MiB of the largest process |\n|---|---|");
    for step in steps {
        let run = measure(within(folder.path(), &[heapsmith()])?.args(step))?;
        println!("| `{}` | {:.0} |", step.join(" "), run.resident_bytes / MIB);
    }
    let trace = folder.path().join("trace.hst");
    ensure!(Trace::open(&trace)?.summary().calls() == LONG_CALLS, "the trace has lost calls");
    println!("\nThe trace takes {:.0} MiB.\n", trace.metadata()?.len() as f64 / MIB);
    Ok(())
}
