//! Lefeuvre's measurements of Unikraft's allocators.

use anyhow::{Context, Result};
use heapsmith_simulator::{AllocatorResult, CallCost, Contender, Machine};
use heapsmith_trace::Trace;

use super::MIB;
use super::ramfs::add_file_system;
use crate::finding::digits;
use crate::lab::{Depth, free_port, replay};
use crate::{Finding, Lab};

const GUEST: &str = "generic+unikraft+vm";
const TLSF: &str = "tlsf:ifmalloc=true";
const MIMALLOC: &str = "mimalloc-unikraft";
const BBUDDY: &str = "bbuddy:mappings=false";
/// The numbers of descriptors are those of the author's builds.
const SQLITE_TINYALLOC: &str = "tinyalloc:ifmalloc=true,blocks=450000";
const REDIS_TINYALLOC: &str = "tinyalloc:ifmalloc=true,blocks=200000";

fn smallest_mib(result: &AllocatorResult) -> f64 {
    result.smallest_heap_bytes.unwrap_or(0) as f64 / MIB
}

/// `paper` is for bbuddy, mimalloc, tinyalloc and TLSF.
fn memory(trace: &Trace, tinyalloc: &str, paper: [f64; 4]) -> Result<Vec<Finding>> {
    let names = ["bbuddy", "mimalloc", "tinyalloc", "TLSF"];
    let ours = replay(trace, [BBUDDY, MIMALLOC, tinyalloc, TLSF], Depth::SmallestHeap)?
        .each_ref()
        .map(smallest_mib);
    let mut order = [0, 1, 2, 3];
    order.sort_by(|&first, &second| paper[first].total_cmp(&paper[second]));
    let figure = |index: usize| {
        Finding::figure(
            format!("smallest heap, {}", names[index]),
            "MiB",
            paper[index],
            ours[index],
        )
    };
    let ordering = Finding::ordering(
        "order of memory",
        &order.map(|index| names[index]),
        &order.map(|index| ours[index]),
    );
    Ok((0..4).map(figure).chain([ordering]).collect())
}

/// SQLite's own calls, and the same with those of the guest's file system.
fn record_sqlite(lab: &Lab, inserts: u64) -> Result<[Trace; 2]> {
    std::fs::write(lab.path("inserts.db"), "")?;
    let (heapsmith, rows) = (lab.heapsmith.to_string_lossy(), inserts.to_string());
    let command = ["--", &heapsmith, "insert-workload", "inserts.db", &rows];
    let alone = lab.record(&format!("sqlite-{inserts}.hst"), &command)?;
    let database_bytes = std::fs::metadata(lab.path("inserts.db"))?.len();
    let in_guest = add_file_system(
        &alone,
        inserts,
        database_bytes,
        &lab.path(&format!("sqlite-{inserts}-ramfs.hst")),
    )?;
    Ok([alone, in_guest])
}

/// For mimalloc, TLSF, bbuddy and tinyalloc: of `malloc`, and the mean of all calls.
fn costs(trace: &Trace) -> Result<Vec<(CallCost, f64)>> {
    let results =
        replay(trace, [MIMALLOC, TLSF, BBUDDY, SQLITE_TINYALLOC], Depth::Simulation(GUEST))?;
    let cost = |result: &AllocatorResult| {
        result.machines[0].malloc_ns.zip(Some(result.latency_ns.as_ref()?.mean))
    };
    results.iter().map(cost).collect::<Option<_>>().context("SQLite made no call")
}

pub(super) fn sqlite(lab: &Lab) -> Result<Vec<Finding>> {
    let [alone, long_run] = record_sqlite(lab, 60_000)?;
    let mut findings = vec![Finding::context(
        "what is measured",
        "a whole guest on ramfs",
        "SQLite, with ramfs's leak added".into(),
    )];
    findings.extend(memory(&long_run, SQLITE_TINYALLOC, [946.0, 261.0, 42.0, 37.0])?);
    let [without] = replay(&alone, [BBUDDY], Depth::SmallestHeap)?;
    findings.push(Finding::context(
        "bbuddy without the file system",
        "-",
        format!("{} MiB", digits(smallest_mib(&without))),
    ));

    let names = ["mimalloc", "TLSF", "bbuddy", "tinyalloc"];
    let (long, short) = (costs(&long_run)?, costs(&record_sqlite(lab, 10)?[1])?);
    let paper = [(32, 17), (38, 4), (67, 992), (104, 36)];
    for ((name, (mean, deviation)), (ours, _)) in names.iter().zip(paper).zip(&long) {
        let ours = format!("{} ± {} ns", digits(ours.mean), digits(ours.deviation));
        findings.push(Finding::context(
            format!("malloc, {name}"),
            format!("{mean} ± {deviation} ns"),
            ours,
        ));
    }
    let means: Vec<f64> = long.iter().map(|(malloc, _)| malloc.mean).collect();
    findings.push(Finding::ordering("order of malloc's cost", &names, &means));
    let early = costs(&record_sqlite(lab, 1000)?[1])?[3].0.mean;
    let growth = format!("{} to {} ns", digits(early), digits(means[3]));
    findings.push(Finding::claim(
        "tinyalloc's malloc, 1,000 to 60,000 INSERTs",
        "grows: 25 to 104 ns",
        growth,
        means[3] > 1.5 * early,
    ));
    findings.push(Finding::ordering(
        "all calls, 10 INSERTs",
        &["tinyalloc", "mimalloc"],
        &[short[3].1, short[0].1],
    ));
    findings.push(Finding::ordering(
        "all calls, 60,000 INSERTs",
        &["mimalloc", "tinyalloc"],
        &[long[0].1, long[3].1],
    ));
    Ok(findings)
}

pub(super) fn redis(lab: &Lab) -> Result<Vec<Finding>> {
    let port = free_port()?;
    let client = format!(
        "timeout 120 redis-benchmark -h 127.0.0.1 -p {port} -q -n 100000 -c 30 -d 3 -P 16 -t set,get,lpush,mset"
    );
    let server = [
        "redis-server",
        "--bind",
        "127.0.0.1",
        "--port",
        &port,
        "--save",
        "",
        "--appendonly",
        "no",
    ];
    let trace = lab.record("redis.hst", &[&["--drive", &client, "--"][..], &server].concat())?;
    memory(&trace, REDIS_TINYALLOC, [67.0, 261.0, 11.0, 9.0])
}

pub(super) fn start_up() -> Result<Vec<Finding>> {
    /// Unikraft's heap ends below its boot stack, and so not at a round address.
    const STACK_BYTES: u64 = 128 << 10;
    let microseconds = |model: &str, machine: &str, mib: u64| -> Result<Option<f64>> {
        let start_up = Contender::parse(model)?
            .simulate_start_up(&Machine::parse(machine)?, (mib << 20) - STACK_BYTES);
        Ok(start_up.and_then(|start_up| start_up.ns).map(|ns| ns / 1e3))
    };
    let names = ["region", "TLSF", "tinyalloc", "mimalloc", "bbuddy"];
    let models = ["region", TLSF, "tinyalloc:ifmalloc=true", MIMALLOC, BBUDDY];
    let mut findings = Vec::new();
    for (machine, host) in [(GUEST, "4 KiB"), ("generic+unikraft+vm+huge", "2 MiB")] {
        let at = |mib| {
            models.iter().map(|model| microseconds(model, machine, mib)).collect::<Result<Vec<_>>>()
        };
        let large: Vec<f64> =
            at(1024)?.into_iter().collect::<Option<_>>().context("a model did not start")?;
        let extras: Vec<String> = large[1..].iter().map(|time| digits(time - large[0])).collect();
        let what = format!("{} over region, 1 GiB, host pages of {host}", names[1..].join(", "));
        findings.push(Finding::context(what, "8, 30, 311, 6518 µs", extras.join(", ") + " µs"));
        findings.push(Finding::ordering("order of start-up", &names, &large));
        let grows =
            |(half, &whole): (Option<f64>, &f64)| half.is_some_and(|half| whole > 1.05 * half);
        let growing: Vec<&str> = (at(512)?.into_iter().zip(&large).map(grows).zip(names))
            .filter_map(|(grows, name)| grows.then_some(name))
            .collect();
        findings.push(Finding::claim(
            "grows from 512 MiB to 1 GiB",
            "bbuddy",
            growing.join(", "),
            growing == ["bbuddy"],
        ));
    }
    Ok(findings)
}
