//! Tian and others' comparison of UCat with OSv.

use anyhow::{Context, Result};

use super::GIB;
use crate::finding::digits;
use crate::lab::{Depth, free_port, replay};
use crate::{Finding, Lab, Pattern, Workload};

pub(super) fn fill(lab: &Lab) -> Result<Vec<Finding>> {
    let trace = lab.synthetic("fill.hst", &Workload::new(Pattern::Fill))?;
    let [osv, ucat] = replay(&trace, ["osv", "ucat"], Depth::Placement)?
        .map(|result| result.peak_footprint_bytes);
    let figures =
        [("OSv", 19.5, osv), ("UCat", 9.8, ucat), ("ideal", 6.2, trace.summary().peak_live_bytes)];
    let finding = |(name, paper, ours)| {
        Finding::figure(
            format!("5.12 million blocks of 1,300 B, {name}"),
            "GiB",
            paper,
            ours as f64 / GIB,
        )
    };
    Ok(figures.map(finding).into())
}

pub(super) fn memcached(lab: &Lab) -> Result<Vec<Finding>> {
    let (port, heapsmith) = (free_port()?, lab.heapsmith.to_string_lossy());
    let client = shlex::try_join([&*heapsmith, "memcached-workload", &port])?;
    // It refuses to run as root unless told to, and ignores `-u` otherwise.
    let server =
        ["memcached", "-l", "127.0.0.1", "-p", &port, "-m", "256", "-t", "1", "-u", "root"];
    let options = ["--accesses", "all", "--patience", "120", "--drive", &client, "--"];
    let trace = lab.record("memcached.hst", &[&options[..], &server].concat())?;

    let [osv, ucat] = replay(&trace, ["osv", "ucat"], Depth::Simulation("generic+osv+vm"))?
        .map(|result| result.misses.and_then(|it| it.dtlb_misses.zip(it.page_walks)));
    let (osv, ucat) = osv.zip(ucat).context("memcached's accesses were not recorded")?;
    let saving = |osv: u64, ucat: u64| 100.0 * (1.0 - ucat as f64 / osv as f64);
    let (first_level, both_levels) = (saving(osv.0, ucat.0), saving(osv.1, ucat.1));
    let percent = |saving: f64| format!("{saving:.0} %");

    let ratios = ["ucat:dram=0,nvm=1", "ucat:nvm=16", "ucat:nvm=4", "ucat:nvm=1", "ucat"];
    let results = replay(&trace, ratios, Depth::Simulation("tiered+osv+vm"))?;
    let cycles: Vec<u64> = results
        .iter()
        .map(|result| result.machines[0].estimated_cycles)
        .collect::<Option<_>>()
        .context("memcached made no call")?;
    let speeds: Vec<String> =
        cycles.iter().map(|&own| digits(cycles[0] as f64 / own as f64)).collect();
    Ok(vec![
        Finding::ordering("TLB misses", &["UCat", "OSv"], &[ucat.0 as f64, osv.0 as f64]),
        Finding::claim(
            "fewer on UCat, in the first level",
            "28 to 41 %",
            percent(first_level),
            (28.0..=41.0).contains(&first_level),
        ),
        Finding::claim(
            "fewer on UCat, in both levels",
            "28 to 41 %",
            percent(both_levels),
            (28.0..=41.0).contains(&both_levels),
        ),
        Finding::claim(
            "speed with DRAM to NVM at 0:1, 1:16, 1:4, 1:1, 1:0",
            "rises",
            speeds.join(", "),
            cycles.is_sorted_by(|first, second| first > second),
        ),
    ])
}
