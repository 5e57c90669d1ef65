//! The whole `compare` command beside Cachegrind on one core, and on one core beside two.

use anyhow::Result;
use heapsmith_bench::{Measurement, in_shuffled_rounds};
use heapsmith_simulator::Contender;
use serde_json::Value;

use crate::cachegrind::{self, CACHEGRIND};
use crate::cells::{mean, ratio};
use crate::commands::{figure, heapsmith, measure, within};
use crate::subjects::Subject;

const ROUNDS: usize = 3;
const EIGHT: &str =
    "glibc,jemalloc,mimalloc,tcmalloc,lib:one_list.so,tlsf,tlsf:ifmalloc=true,region";

fn simulate(subject: &Subject, cores: &str, allocators: &str) -> Result<Measurement> {
    let mut command = within(subject.folder.path(), &["taskset", "-c", cores, heapsmith()])?;
    measure(command.args([
        "compare",
        "all.hst",
        "--json",
        "--no-timing",
        "--allocators",
        allocators,
    ]))
}

pub fn report(subjects: &[Subject]) -> Result<()> {
    println!(
        "## Speed\n\n| program | Cachegrind, million references a second | heapsmith | ratio |\n|---|---|---|---|"
    );
    for subject in subjects {
        let under_cachegrind =
            subject.plan(&[&["taskset", "-c", "0"], &CACHEGRIND[..]].concat())?;
        let rates = in_shuffled_rounds(ROUNDS, &[false, true], |&is_ours| {
            if is_ours {
                let run = simulate(subject, "0", "glibc")?;
                let found: Value = serde_json::from_str(&run.output)?;
                return Ok(figure(&found["results"][0], "accesses")? / run.seconds / 1e6);
            }
            let run = under_cachegrind.run_once(&Contender::current())?;
            Ok(cachegrind::total(subject.folder.path(), "D   refs:")? / run.seconds / 1e6)
        })?;
        let (name, theirs, ours) = (subject.name, &rates[0], &rates[1]);
        println!(
            "| {name} | {:.0} | {:.0} | {} |",
            mean(theirs),
            mean(ours),
            ratio(ours, theirs, 2)
        );
    }
    let subject = &subjects[0];
    let seconds = in_shuffled_rounds(ROUNDS, &["0", "0,1"], |cores| {
        Ok(simulate(subject, cores, EIGHT)?.seconds)
    })?;
    let (one, two) = (&seconds[0], &seconds[1]);
    println!(
        "\nEight allocators on {}: {:.1} s on one core, {:.1} s on two, {} times as fast.\n",
        subject.name,
        mean(one),
        mean(two),
        ratio(one, two, 2)
    );
    Ok(())
}
