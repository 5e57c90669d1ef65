//! Groups in DRAM and NVM beside UCat's fixed ratio, both simulated.

use std::path::Path;

use anyhow::Result;
use heapsmith_synth::Design;
use heapsmith_trace::Trace;
use serde_json::Value;

use crate::cells::MIB;
use crate::commands::{compare, figure};
use crate::generated::Generator;
use crate::workloads::Recorded;

const UCAT: &str = "ucat:dram=1,nvm=3";

/// UCat's quarter is of its own footprint, which is larger.
fn quarter_of_live_bytes(trace: &Path) -> Result<u64> {
    Ok(Trace::open(trace)?.summary().peak_live_bytes / 4)
}

pub fn report(recordings: &[Recorded], generator: &mut Generator) -> Result<()> {
    println!("## DRAM and NVM (simulated)\n");
    println!("| program | DRAM, MiB | heap accesses in NVM | UCat's | ratio |");
    println!("|---|---|---|---|---|");
    for recorded in recordings {
        let dram = format!("--dram={}", quarter_of_live_bytes(&recorded.training())?);
        let path = generator.get(recorded, ("tiered", &["--target=freestanding", &dram]))?.design();
        // The allocator fills whatever region it is given.
        let mut design = Design::load(&path)?;
        design.dram_bytes = quarter_of_live_bytes(&recorded.held_out())?;
        std::fs::write(&path, design.to_toml())?;

        let names = [format!("design:{}", path.display()), UCAT.to_owned()];
        let results = compare(&recorded.held_out(), &names, &["--no-timing", "--machine=tiered"])?;
        let (ours, ucat) = (&results[0], &results[1]);
        let of_tier =
            |result: &Value, tier: usize, name| figure(&result["memory_traffic"][tier], name);
        let share = |result| {
            let slow = of_tier(result, 1, "heap_accesses")?;
            anyhow::Ok(slow / (slow + of_tier(result, 0, "heap_accesses")?))
        };
        println!(
            "| {} | {:.1} | {:.1} % | {:.1} % | {:.2} |",
            recorded.workload,
            design.dram_bytes as f64 / MIB,
            100.0 * share(ours)?,
            100.0 * share(ucat)?,
            share(ours)? / share(ucat)?
        );
    }
    println!();
    Ok(())
}
