//! The real programs' run times and memory, with and without groups.

use std::path::Path;

use anyhow::Result;

use super::Made;
use crate::peers::Peer;
use crate::programs::{best_peer, resident_mib, seconds, take_turns};
use crate::support::{Run, ratio_with_interval};
use crate::workloads::Recorded;

pub fn report(recordings: &[Recorded], peers: &[Peer], seconds_each: f64) -> Result<()> {
    println!("## Run time with groups\n");
    println!(
        "| program | rounds | best peer | `balanced` / plain | `balanced` / best peer | `speed` / best peer | resident MiB: plain, `balanced`, `speed`, the peer |"
    );
    println!("|---|---|---|---|---|---|---|");
    for recorded in recordings {
        let made = [Made::Plain, Made::Grouped, Made::Speed].map(|made| made.library(recorded));
        let made = made.into_iter().collect::<Result<Vec<_>>>()?;
        let libraries: Vec<&Path> =
            made.iter().chain(peers.iter().map(|peer| &peer.library)).map(AsRef::as_ref).collect();
        let runs = take_turns(recorded, &libraries, seconds_each)?;
        let (plain, grouped, speed) = (&runs[0], &runs[1], &runs[2]);
        let (peer, best) = best_peer(peers, &runs[made.len()..])?;
        let ratio =
            |ours: &[Run], theirs: &[Run]| ratio_with_interval(&seconds(ours), &seconds(theirs));
        println!(
            "| {} | {} | {} | {} | {} | {} | {} |",
            recorded.workload,
            plain.len(),
            peer.name,
            ratio(grouped, plain)?,
            ratio(grouped, best)?,
            ratio(speed, best)?,
            [plain, grouped, speed, best]
                .map(|runs| format!("{:.1}", resident_mib(runs)))
                .join(", ")
        );
    }
    println!();
    Ok(())
}
