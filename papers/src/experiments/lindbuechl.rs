//! Lindbüchl's comparison of OSv with his design on LLFree.

use anyhow::{Context, Result};

use crate::finding::digits;
use crate::lab::{Depth, replay};
use crate::{Finding, Lab, Pattern, Workload};

const PAGE: u64 = 4096;
const MODELS: [&str; 2] = ["osv", "osv-llfree"];

pub(super) fn patterns(lab: &Lab) -> Result<Vec<Finding>> {
    /// A single page never has a header.
    const SIZE: u64 = 4 * PAGE;
    let mut findings = Vec::new();
    for (pattern, count) in
        [(Pattern::Bulk, 20_000), (Pattern::Pipeline, 20_000), (Pattern::Random, 1000)]
    {
        let workload = Workload {
            count: Some(count),
            size: Some(SIZE),
            align: Some(PAGE),
            ..Workload::new(pattern)
        };
        let trace = lab.synthetic(&format!("{pattern}-aligned.hst"), &workload)?;
        let live = trace.summary().peak_live_bytes;
        let [osv, llfree] = replay(&trace, MODELS, Depth::Placement)?.map(|result| {
            (result.peak_footprint_bytes - live) as f64 / (live / SIZE * PAGE) as f64
        });
        let what = format!("extra pages for each aligned 16 KiB, {pattern}");
        let ours = format!("OSv {}, LLFree {}", digits(osv), digits(llfree));
        findings.push(Finding::claim(
            what,
            "OSv 1, LLFree 0",
            ours,
            (osv - 1.0).abs() < 0.03 && llfree < 0.03,
        ));
    }
    for (pattern, count) in
        [(Pattern::Bulk, 50_000), (Pattern::Pipeline, 50_000), (Pattern::Random, 2000)]
    {
        let trace = lab.synthetic(
            &format!("{pattern}.hst"),
            &Workload { count: Some(count), ..Workload::new(pattern) },
        )?;
        let results = replay(&trace, MODELS, Depth::Simulation("generic+osv+vm"))?;
        let [osv, llfree] =
            results.map(|result| result.machines[0].malloc_ns.zip(result.machines[0].free_ns));
        let (osv, llfree) = osv.zip(llfree).context("the pattern made no call")?;
        let (call, osv, llfree, is_osv_faster) = match pattern {
            Pattern::Bulk => ("malloc", osv.0.mean, llfree.0.mean, false),
            Pattern::Pipeline => ("free", osv.1.mean, llfree.1.mean, false),
            _ => ("free", osv.1.mean, llfree.1.mean, true),
        };
        let paper = if is_osv_faster { "OSv is faster" } else { "LLFree is faster" };
        let ours = format!("OSv {}, LLFree {} ns", digits(osv), digits(llfree));
        findings.push(Finding::claim(
            format!("{call} of a page on 4 cores, {pattern}"),
            paper,
            ours,
            (osv < llfree) == is_osv_faster,
        ));
    }
    Ok(findings)
}
