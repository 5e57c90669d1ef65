//! Eftime and others' comparison of the L4 kernel's bitmap with its list.

use anyhow::{Context, Result};

use super::KIB;
use crate::finding::digits;
use crate::lab::{Depth, replay};
use crate::{Finding, Lab, Pattern, Workload};

pub(super) fn l4(lab: &Lab) -> Result<Vec<Finding>> {
    let free_ns = |count: u64| -> Result<(f64, f64)> {
        let workload =
            Workload { count: Some(count), rounds: Some(1), ..Workload::new(Pattern::L4Mix) };
        let trace = lab.synthetic(&format!("l4-mix-{count}.hst"), &workload)?;
        let results = replay(
            &trace,
            ["l4-list:heap=12MB", "l4-bitmap:heap=12MB"],
            Depth::Simulation("generic"),
        )?;
        let [list, bitmap] = results.map(|result| result.machines[0].free_ns.map(|cost| cost.mean));
        list.zip(bitmap).context("the mix freed nothing")
    };
    let (few, many) = (free_ns(300)?, free_ns(3000)?);
    let growth = |from: f64, to: f64| format!("{} to {} ns", digits(from), digits(to));

    let tables = Workload { count: Some(1438), size: Some(128), ..Workload::new(Pattern::Fill) };
    let [chunks, pooled] = replay(
        &lab.synthetic("page-tables.hst", &tables)?,
        ["l4-list", "l4-bitmap"],
        Depth::Placement,
    )?
    .map(|result| result.peak_footprint_bytes as f64 / KIB);
    Ok(vec![
        Finding::claim(
            "the list's free, 300 to 3,000 objects",
            "linear",
            growth(few.0, many.0),
            many.0 > 5.0 * few.0,
        ),
        Finding::claim(
            "the bitmap's free, likewise",
            "near constant",
            growth(few.1, many.1),
            many.1 < 1.5 * few.1,
        ),
        Finding::claim(
            "the list's free over the bitmap's",
            "98 to 6,852 times",
            format!("{:.0} times", many.0 / many.1),
            (98.0..=6852.0).contains(&(many.0 / many.1)),
        ),
        Finding::figure("1,438 objects of 128 B, as chunks", "KiB", 1438.0, chunks),
        Finding::figure("the same in smallpools", "KiB", 196.0, pooled),
    ])
}
