//! What sampled recording costs with each access tracer.

use anyhow::Result;
use heapsmith_bench::in_shuffled_rounds;
use heapsmith_trace::Trace;

use crate::cells::{mean, ratio};
use crate::commands::{heapsmith, measure, output_of, script, within};

const ROUNDS: usize = 5;

pub fn report() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    output_of(&mut within(folder, &[script("tracers")])?)?;
    let ways: [(&str, &[&str]); 4] = [
        ("plain-bin", &[]),
        ("traced-bin", &[]),
        ("traced-bin", &[heapsmith(), "record", "--tracer", "llvm", "-o", "llvm.hst"]),
        ("plain-bin", &[heapsmith(), "record", "--tracer", "dynamorio", "-o", "dynamorio.hst"]),
    ];
    println!(
        "## Tracers\n\n| program | native seconds | with the plugin, unrecorded | llvm | dynamorio | accesses kept, llvm | dynamorio |\n|---|---|---|---|---|---|---|"
    );
    for (program, name) in [("SQLite", "sqlite"), ("Redis", "redis-to-the-end")] {
        let seconds = in_shuffled_rounds(ROUNDS, &ways, |&(build, recorder)| {
            let path = format!("{}:{}", folder.join(build).display(), std::env::var("PATH")?);
            let mut command = within(folder, &[script(name)])?;
            Ok(measure(command.args(["run", "held-out"]).args(recorder).env("PATH", path))?.seconds)
        })?;
        let mut row = format!("| {program} | {:.2} |", mean(&seconds[0]));
        row.extend(
            seconds[1..].iter().map(|slower| format!(" {} |", ratio(slower, &seconds[0], 1))),
        );
        for name in ["llvm.hst", "dynamorio.hst"] {
            let summary = Trace::open(&folder.join(name))?.summary().clone();
            row += &format!(
                " {} of {} million |",
                summary.accesses / 1_000_000,
                (summary.accesses + summary.skipped_accesses) / 1_000_000
            );
        }
        println!("{row}");
    }
    println!();
    Ok(())
}
