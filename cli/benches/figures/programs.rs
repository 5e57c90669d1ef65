//! The real program on each allocator: cheap calls do not make a fast program if objects scatter.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::cache::within;
use crate::generated::{Generator, Variant};
use crate::peers::Peer;
use crate::server;
use crate::support::{Run, geometric_mean, interleave, measure, median, ratio_with_interval};
use crate::workloads::{Recorded, Workload};

/// An interval needs two, and is of little use with so few.
const LEAST_ROUNDS: usize = 3;

/// Gives each program as many rounds as fit into `seconds`.
pub fn report(
    recordings: &[Recorded],
    peers: &[Peer],
    generator: &mut Generator,
    seconds: f64,
) -> Result<()> {
    println!("## Whole programs\n");
    println!(
        "| program | rounds | seconds | best peer | generated / best peer (95 % interval) | resident MiB | the peer's |"
    );
    println!("|---|---|---|---|---|---|---|");
    for recorded in recordings.iter().filter(|recorded| recorded.workload != Workload::Android) {
        let generated = generator.get(recorded, Variant::Balanced)?.library;
        let libraries: Vec<&Path> =
            [&*generated].into_iter().chain(peers.iter().map(|peer| &*peer.library)).collect();
        print_row(recorded.workload, peers, &take_turns(recorded, &libraries, seconds)?)?;
    }
    println!();
    Ok(())
}

pub fn seconds(runs: &[Run]) -> Vec<f64> {
    runs.iter().map(|run| run.seconds).collect()
}

pub fn resident_mib(runs: &[Run]) -> f64 {
    median(&runs.iter().map(|run| run.resident_mib).collect::<Vec<_>>())
}

/// The fastest, with its runs.
pub fn best_peer<'a>(peers: &'a [Peer], runs: &'a [Vec<Run>]) -> Result<(&'a Peer, &'a Vec<Run>)> {
    let typical = |runs: &[Run]| geometric_mean(&seconds(runs));
    (peers.iter().zip(runs))
        .min_by(|(_, one), (_, other)| typical(one).total_cmp(&typical(other)))
        .context("there are no peers")
}

fn print_row(workload: Workload, peers: &[Peer], runs: &[Vec<Run>]) -> Result<()> {
    let (ours, (peer, best)) = (&runs[0], best_peer(peers, &runs[1..])?);
    println!(
        "| {workload} | {} | {:.2} | {} | {} | {:.1} | {:.1} |",
        ours.len(),
        geometric_mean(&seconds(ours)),
        peer.name,
        ratio_with_interval(&seconds(ours), &seconds(best))?,
        resident_mib(ours),
        resident_mib(best)
    );
    Ok(())
}

/// A first round checks the preloads, warms the caches and shows how long a round takes.
pub fn take_turns(recorded: &Recorded, libraries: &[&Path], seconds: f64) -> Result<Vec<Vec<Run>>> {
    let start = Instant::now();
    let checks: Vec<Run> =
        libraries.iter().map(|library| run_checked(recorded, library)).collect::<Result<_>>()?;
    let expected = &checks[0].output;
    ensure!(!expected.is_empty(), "{} printed nothing", recorded.workload);
    let rounds = (seconds / start.elapsed().as_secs_f64() - 1.0) as usize;
    interleave(rounds.max(LEAST_ROUNDS), libraries, |library| {
        let run = run(recorded, library, &[])?;
        ensure!(
            run.output == *expected,
            "{} answers differently on {library:?} and {:?}",
            recorded.workload,
            libraries[0]
        );
        Ok(run)
    })
}

/// The loader ignores a preload that fails, so it is asked where it bound `malloc` and `free`.
pub fn run_checked(recorded: &Recorded, library: &Path) -> Result<Run> {
    let logs = TempDir::new()?;
    let output = format!("LD_DEBUG_OUTPUT={}/bindings", logs.path().display());
    let run = run(recorded, library, &["LD_DEBUG=bindings".to_owned(), output])?;
    let mut bindings = String::new();
    for log in fs::read_dir(&logs)? {
        bindings += &fs::read_to_string(log?.path())?;
    }
    let library = library.display();
    for function in ["malloc", "free"] {
        let binding = format!(" to {library} [0]: normal symbol `{function}'");
        let from_itself = format!("binding file {library} ");
        ensure!(
            bindings.lines().any(|line| line.contains(&binding) && !line.contains(&from_itself)),
            "{library} did not take over {function} in {}",
            recorded.workload
        );
    }
    Ok(run)
}

/// `settings` are further arguments of `env`: variables, and then any wrapper.
pub fn run(recorded: &Recorded, library: &Path, settings: &[String]) -> Result<Run> {
    let workload = recorded.workload;
    let wrapper =
        [&["env".to_owned(), format!("LD_PRELOAD={}", library.display())], settings].concat();
    if workload.is_server() {
        server::measure(recorded, "timed", &wrapper)
    } else {
        measure(|env| {
            within(&recorded.home, env).args(["timeout", "300"]).arg(workload.script());
            env.args(["run", "timed"]).args(&wrapper)
        })
    }
    .with_context(|| format!("{workload} failed on {library:?}"))
}
