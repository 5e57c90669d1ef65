//! What a whole program gains when its calls of `new` and `delete` are inlined.

use anyhow::{Result, ensure};
use heapsmith_bench::in_shuffled_rounds;

use crate::cells::{mean, ratio};
use crate::commands::{measure, output_of, script, within};

/// These are two programs, so they cannot take turns, and need many rounds.
const ROUNDS: usize = 300;

pub fn report() -> Result<()> {
    let folder = tempfile::tempdir()?;
    output_of(&mut within(folder.path(), &[script("inlining")])?)?;
    let runs = in_shuffled_rounds(ROUNDS, &["./called", "./inlined"], |&program| {
        measure(&within(folder.path(), &[program, "-f", "timed.ninja", "-t", "rules"])?)
    })?;
    ensure!(runs[0][0].output == runs[1][0].output, "the two builds give different answers");
    let [called, inlined] = [0, 1].map(|at| Vec::from_iter(runs[at].iter().map(|it| it.seconds)));
    println!(
        "## Inlining\n\nNinja takes {:.3} s, and inlined {} times that.\n",
        mean(&called),
        ratio(&inlined, &called, 3)
    );
    Ok(())
}
