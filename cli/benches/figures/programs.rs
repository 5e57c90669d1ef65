//! The real program on each allocator: cheap calls do not make a fast program if objects scatter.

use anyhow::{Result, ensure};

use crate::support::{measure, median, ratios};
use crate::workloads::{Recorded, Workload};

const ROUNDS: usize = 15;

pub fn report(workload: Workload, recorded: &Recorded) -> Result<()> {
    let Some(program) = workload.held_out_command() else { return Ok(()) };
    let generated = recorded.library().display().to_string();
    let preloads =
        [("generated", generated.as_str()), ("glibc", ""), ("mimalloc", "libmimalloc.so")];
    for (name, library) in preloads {
        let maps =
            measure(|env| env.args([&format!("LD_PRELOAD={library}"), "cat", "/proc/self/maps"]))?
                .output;
        ensure!(maps.contains(library), "{name} does not load");
    }

    let (mut seconds, mut mib, mut outputs) =
        (vec![Vec::new(); 3], vec![Vec::new(); 3], Vec::new());
    for round in 0..ROUNDS {
        for index in (0..preloads.len()).map(|turn| (turn + round) % preloads.len()) {
            let preload = format!("LD_PRELOAD={}", preloads[index].1);
            let run = measure(|env| env.arg(preload).args(program).current_dir(&recorded.folder))?;
            seconds[index].push(run.seconds);
            mib[index].push(run.resident_mib);
            outputs.push(run.output);
        }
    }
    ensure!(
        outputs.iter().all(|output| *output == outputs[0]),
        "the program's output depends on its allocator"
    );

    println!("| whole program on | seconds | generated / this | resident MiB |\n|---|---|---|---|");
    for (index, (name, _)) in preloads.iter().enumerate() {
        let ratio =
            if index == 0 { String::new() } else { ratios(&seconds[0], &seconds[index], 2) };
        println!(
            "| {name} | {:.2} | {ratio} | {:.1} |",
            median(&seconds[index]),
            median(&mib[index])
        );
    }
    println!();
    Ok(())
}
