//! What placement-only replay of all models at once costs, on a trace of ten million calls.

use std::process::Command;

use anyhow::Result;
use heapsmith_bench::in_shuffled_rounds;
use heapsmith_models::model_names;
use heapsmith_trace::Trace;

use crate::cells::{mean, ratio};
use crate::commands::{heapsmith, measure};
use crate::placement::repeat;
use crate::plain_loop;
use crate::workloads::Recorded;

const ROUNDS: usize = 7;
const CALLS: u64 = 10_000_000;

pub fn report(recorded: &Recorded) -> Result<()> {
    let (held_out, path) =
        (Trace::open(&recorded.held_out())?, recorded.folder.path().join("long.hst"));
    repeat(&held_out, CALLS.div_ceil(held_out.summary().calls()) as usize, &path)?;
    let (models, mut gave_up) = (model_names().collect::<Vec<_>>().join(","), Vec::new());
    let mut place = || {
        let options = ["compare", "--placement-only", "--allocators", &models];
        let run = measure(Command::new(heapsmith()).args(options).arg(&path))?;
        gave_up = run
            .output
            .lines()
            .filter_map(|line| Some(line.split_once(" gave up")?.0.to_owned()))
            .collect();
        Ok(run.seconds)
    };
    let seconds = in_shuffled_rounds(ROUNDS, &[true, false], |&is_placing| {
        if is_placing { place() } else { plain_loop::seconds(&path) }
    })?;

    println!("| million calls | all models, seconds | plain glibc loop | ratio | gave up |");
    println!("|---|---|---|---|---|");
    println!(
        "| {:.1} | {:.2} | {:.3} | {} | {} |\n",
        Trace::open(&path)?.summary().calls() as f64 / 1e6,
        mean(&seconds[0]),
        mean(&seconds[1]),
        ratio(&seconds[0], &seconds[1], 0),
        gave_up.join(", ")
    );
    Ok(())
}
