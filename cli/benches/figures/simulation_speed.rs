//! The whole `compare` command beside Cachegrind on one core, and on one core beside two.

use anyhow::Result;

use crate::cachegrind::{self, CACHEGRIND};
use crate::subjects::{Subject, figure};
use crate::support::{interleave, median, ratios};

const ROUNDS: usize = 3;
const EIGHT: &str =
    "glibc,jemalloc,mimalloc,tcmalloc,lib:one_list.so,tlsf,tlsf:ifmalloc=true,region";

pub fn report(subjects: &[Subject]) -> Result<()> {
    println!(
        "## Speed\n\n| program | Cachegrind, million references a second | heapsmith | ratio |\n|---|---|---|---|"
    );
    for subject in subjects {
        let rates = interleave(ROUNDS, &[false, true], |&is_ours| {
            if is_ours {
                let (run, results) =
                    subject.compare("0", &["all.hst", "--allocators", "glibc", "--no-timing"])?;
                return Ok(figure(&results[0], "accesses")? / run.seconds / 1e6);
            }
            let run = subject.run("", &[&["taskset", "-c", "0"], &CACHEGRIND[..]].concat())?;
            Ok(cachegrind::total(subject.folder.path(), "D   refs:")? / run.seconds / 1e6)
        })?;
        let (theirs, ours) = (&rates[0], &rates[1]);
        println!(
            "| {} | {:.0} | {:.0} | {} |",
            subject.name,
            median(theirs),
            median(ours),
            ratios(ours, theirs, 2)
        );
    }
    let subject = &subjects[0];
    let seconds = interleave(ROUNDS, &["0", "0,1"], |cores| {
        Ok(subject.compare(cores, &["all.hst", "--allocators", EIGHT, "--no-timing"])?.0.seconds)
    })?;
    let (one, two) = (&seconds[0], &seconds[1]);
    println!(
        "\nEight allocators on {}: {:.1} s on one core, {:.1} s on two, {} times as fast.\n",
        subject.name,
        median(one),
        median(two),
        ratios(one, two, 2)
    );
    Ok(())
}
