//! Predicted L1 misses beside Cachegrind's on the real run, and sampled figures beside full ones.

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
    let mut sampling = Vec::new();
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
        let sampled = compare(&subject.file("sampled.hst"), &INSTALLED, &["--no-timing"])?;
        let mut row = format!("| {} |", subject.name);
        let mut worst = (1.0, 1.0, 0.0);
        for (sampled, full) in sampled.iter().zip(&full) {
            let (ours, theirs) = (figure(sampled, "l1d_misses")?, figure(full, "l1d_misses")?);
            if (ours / theirs - 1.0).abs() >= (worst.0 / worst.1 - 1.0_f64).abs() {
                worst = (ours, theirs, figure(&sampled["sampling_error"], "l1d_misses")?);
            }
        }
        row += &format!(" {} (±{:.0}) |", deviation(worst.0, worst.1), 100.0 * worst.2 / worst.0);
        for name in ["all.hst", "sampled.hst"] {
            let path = subject.file(name);
            let accesses = heapsmith_trace::Trace::open(&path)?.summary().accesses as f64;
            row += &format!(" {:.2} |", path.metadata()?.len() as f64 / accesses);
        }
        sampling.push(row);
    }
    println!(
        "\n| program | L1d | bytes an access, all | sampled |\n|---|---|---|---|\n{}\n",
        sampling.join("\n")
    );
    Ok(())
}
