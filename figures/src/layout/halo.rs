//! Groups beside HALO's policy, both simulated.

use anyhow::Result;

use super::{GROUPED, PLAIN};
use crate::commands::{compare, figure};
use crate::generated::Generator;
use crate::workloads::Recorded;

pub fn report(recordings: &[Recorded], generator: &mut Generator) -> Result<()> {
    println!("## Beside HALO (simulated)\n");
    println!(
        "| program | L1d misses / jemalloc's: `halo` | plain | grouped | memory / plain's: `halo` | grouped |"
    );
    println!("|---|---|---|---|---|---|");
    for recorded in recordings {
        let names = [
            "jemalloc".to_owned(),
            format!("halo:train={}", recorded.training().display()),
            format!("design:{}", generator.get(recorded, PLAIN)?.folder.display()),
            format!("design:{}", generator.get(recorded, GROUPED)?.folder.display()),
        ];
        let results = compare(&recorded.held_out(), &names, &["--no-timing", "--machine=generic"])?;
        let [jemalloc, halo, plain, grouped] = &results[..] else { unreachable!() };
        let ratio = |name, ours, theirs| anyhow::Ok(figure(ours, name)? / figure(theirs, name)?);
        println!(
            "| {} | {:.3} | {:.3} | {:.3} | {:.3} | {:.3} |",
            recorded.workload,
            ratio("l1d_misses", halo, jemalloc)?,
            ratio("l1d_misses", plain, jemalloc)?,
            ratio("l1d_misses", grouped, jemalloc)?,
            ratio("peak_footprint_bytes", halo, plain)?,
            ratio("peak_footprint_bytes", grouped, plain)?
        );
    }
    println!();
    Ok(())
}
