//! Predicted L1 misses beside Cachegrind's on the real run.

use anyhow::Result;
use heapsmith_simulator::Contender;

use crate::cachegrind::{self, CACHEGRIND, L1D_MISSES};
use crate::commands::{compare, figure};
use crate::peers::INSTALLED;
use crate::subjects::Subject;

fn deviation(ours: f64, theirs: f64) -> String {
    format!("{:+.1} %", 100.0 * (ours / theirs - 1.0))
}

pub fn report(subjects: &[Subject]) -> Result<()> {
    println!(
        "## Accuracy\n\n| program | allocator | Cachegrind, millions | program's | allocator's | sum / Cachegrind | program's alone |\n|---|---|---|---|---|---|---|"
    );
    for subject in subjects {
        let full =
            compare(&subject.file("all.hst"), &INSTALLED, &["--no-timing", "--trace-allocators"])?;
        for (name, result) in INSTALLED.iter().zip(&full) {
            subject.plan(&CACHEGRIND)?.run_once(&Contender::parse(name)?)?;
            let theirs = cachegrind::total(subject.folder.path(), L1D_MISSES)? / 1e6;
            let (program, own) = (
                figure(result, "l1d_misses")? / 1e6,
                figure(result, "allocator_l1d_misses")? / 1e6,
            );
            let (sum, alone) = (deviation(program + own, theirs), deviation(program, theirs));
            println!(
                "| {} | {name} | {theirs:.2} | {program:.2} | {own:.2} | {sum} | {alone} |",
                subject.name
            );
        }
    }
    println!();
    Ok(())
}
