//! What recording costs, in time beside heaptrack and in room on disk and in memory.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use heapsmith_trace::Trace;

use crate::cache::{EXAMPLES, within};
use crate::support::{HEAPSMITH, MIB, interleave, measure, median, output_of, ratios};
use crate::workloads::{Recorded, Workload};

const ROUNDS: usize = 15;
const LONG_CALLS: u64 = 500_000_000;

/// Runs its arguments around a server, from its start to the end of all that records it.
pub const DRIVE_REDIS: &str = r#"redis() { timeout 60 redis-cli -h 127.0.0.1 -p "${PORT:-6399}" "$@"; }
timeout 300 "$@" redis-server --bind 127.0.0.1 --port "${PORT:-6399}" --save '' --loglevel warning &
until redis ping >/dev/null 2>&1; do kill -0 $!; sleep 0.005; done
"$0" 100000 100000 3
redis shutdown nosave
wait $!"#;

pub fn report(recorded: &Recorded) -> Result<()> {
    let [bare_path, stacks_path, peer_path] = ["bare.hst", "stacks.hst", "peer"]
        .map(|name| recorded.folder.path().join(name).display().to_string());
    let recorders: [&[&str]; 4] = [
        &[],
        &[HEAPSMITH, "record", "--no-stacks", "-o", &bare_path],
        &[HEAPSMITH, "record", "-o", &stacks_path],
        &["heaptrack", "-o", &peer_path],
    ];
    let client = Path::new(EXAMPLES).join("redis/client.sh");
    let seconds = interleave(ROUNDS, &recorders, |recorder| {
        let run = measure(|env| {
            within(&recorded.home, env);
            match recorded.workload {
                Workload::Redis => env.args(["sh", "-ec", DRIVE_REDIS]).arg(&client),
                other => env.arg(other.script()).args(["run", "held-out"]),
            }
            .args(*recorder)
        })?;
        Ok(run.seconds)
    })?;
    let [native, bare, stacks, peer] = &seconds[..] else { unreachable!() };
    let added = |seconds: &[f64]| -> Vec<f64> {
        seconds.iter().zip(native).map(|(with, without)| with - without).collect()
    };
    let [bare_bytes, stacks_bytes] =
        [&bare_path, &stacks_path].map(|path| bytes_per_call(path.as_ref()));

    println!(
        "| recorded | seconds | this / native | added / heaptrack's added | bytes per call |\n|---|---|---|---|---|"
    );
    println!("| not at all | {:.2} | | | |", median(native));
    for (name, seconds, bytes) in
        [("without stacks", bare, bare_bytes?), ("with stacks", stacks, stacks_bytes?)]
    {
        let (slowdown, share) =
            (ratios(seconds, native, 2), ratios(&added(seconds), &added(peer), 2));
        println!("| {name} | {:.2} | {slowdown} | {share} | {bytes:.2} |", median(seconds));
    }
    println!("| by heaptrack | {:.2} | {} | | |\n", median(peer), ratios(peer, native, 2));
    Ok(())
}

fn bytes_per_call(path: &Path) -> Result<f64> {
    Ok(path.metadata()?.len() as f64 / Trace::open(path)?.summary().calls() as f64)
}

/// The tests' `churn` program frees and allocates at random, so its trace compresses poorly.
pub fn report_long_trace() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs/churn.c");
    output_of(Command::new("cc").args(["-O2", "-o", "churn"]).arg(source).current_dir(&folder))?;
    let calls = LONG_CALLS.to_string();
    let steps: [&[&str]; 3] = [
        &["record", "./churn", &calls],
        &["info", "trace.hst"],
        &["compare", "trace.hst", "--allocators", "glibc,tlsf", "--placement-only"],
    ];
    println!("## {calls} calls\n\n| command | resident MiB of the largest process |\n|---|---|");
    for step in steps {
        let run = measure(|env| env.arg(HEAPSMITH).args(step).current_dir(&folder))?;
        println!("| `{}` | {:.0} |", step.join(" "), run.resident_mib);
    }
    let trace = folder.path().join("trace.hst");
    ensure!(Trace::open(&trace)?.summary().calls() == LONG_CALLS, "the trace has lost calls");
    println!("\nThe trace takes {:.0} MiB.\n", trace.metadata()?.len() as f64 / MIB);
    Ok(())
}
