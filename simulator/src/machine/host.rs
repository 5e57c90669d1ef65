//! The machine that heapsmith runs on: what Linux tells of it, and its measured latencies.

use std::fs;
use std::hash::BuildHasher;
use std::path::Path;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use heapsmith_runner::cache;
use procfs::{CpuInfo, Current, Meminfo};
use toml::{Table, Value};

use super::latencies::Latencies;
use super::{LINE_BYTES, Machine};

const CACHES: &str = "/sys/devices/system/cpu/cpu0/cache";
const LEVELS: [&str; 3] = ["l1d", "l2", "llc"];

/// Measures the machine once, and remembers the result for its processor and kernel.
pub(super) fn describe() -> Result<String> {
    let processors = CpuInfo::current()?;
    let nearest = match processors.vendor_id(0) {
        Some("GenuineIntel") => "intel",
        _ if cfg!(target_arch = "aarch64") => "arm",
        _ => "amd",
    };
    let mut machine: Table = Machine::source(nearest)?.parse()?;
    let cores = std::thread::available_parallelism()?.get().min(256) as i64;
    machine.insert("cores".into(), cores.into());
    machine.insert("virtual_machine".into(), is_virtual(&processors).into());
    let mut cache_bytes = [0; 3];
    for (index, name) in LEVELS.into_iter().enumerate() {
        let level = (index + 1).to_string();
        let (size, ways) =
            find_cache(&level).with_context(|| format!("{CACHES} has no level {level}"))?;
        cache_bytes[index] =
            size.parse::<ByteSize>().map_err(anyhow::Error::msg)?.as_u64() as usize;
        let cache = machine[name].as_table_mut().expect("the presets have all levels");
        cache.extend([("size".into(), Value::from(size)), ("ways".into(), ways.into())]);
    }
    let key = rustc_hash::FxBuildHasher.hash_one((in_words()?, machine.to_string()));
    let folder = cache::folder(&format!("host-{key:016x}"))?;
    let file = folder.join("machine.toml");
    cache::build_once(&folder, |_, built| {
        add_latencies(
            &mut machine,
            cache_bytes[2],
            &Latencies::measure(cache_bytes).context("cannot measure it")?,
        );
        let text = format!(
            "# Cores and caches are this machine's. Loads, overlap.misses, faults and the usable part of llc were measured on it.\n\
             # All else is the `{nearest}` preset's.\n{machine}"
        );
        Ok(fs::write(built.join("machine.toml"), text)?)
    })?;
    fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))
}

/// The clock is the one at which a first-level hit takes the preset's cycles.
fn add_latencies(machine: &mut Table, last_level_bytes: usize, latencies: &Latencies) {
    let set_bytes = LINE_BYTES as i64 * machine["llc"]["ways"].as_integer().expect("it was set");
    let sets = (last_level_bytes as i64 >> latencies.last_level_halvings) / set_bytes;
    // A multiple of 16 sets is a whole number of KiB.
    machine["llc"]["size"] = format!("{} KiB", (sets / 16).max(1) * 16 * set_bytes / 1024).into();
    let first_cycles = machine["l1d"]["cycles"].as_integer().expect("the presets have it");
    let gigahertz = (100.0 * first_cycles as f64 / latencies.loads[0]).round() / 100.0;
    let cycles =
        |nanoseconds: f64| Value::from(first_cycles.max((nanoseconds * gigahertz).round() as i64));
    let [_, second, last, memory] = latencies.loads.map(cycles);
    (machine["l2"]["cycles"], machine["llc"]["cycles"]) = (second, last);
    machine["overlap"]["misses"] = latencies.overlapped_misses.into();
    machine["memory"][0]["read_cycles"] = memory;
    machine.extend([
        ("gigahertz".into(), gigahertz.into()),
        ("page_fault_cycles".into(), cycles(latencies.page_fault)),
    ]);
    if machine["virtual_machine"] == true.into() {
        machine.insert("host_huge_pages".into(), latencies.translates_huge_pages.into());
    }
}

fn is_virtual(processors: &CpuInfo) -> bool {
    processors.flags(0).is_some_and(|flags| flags.contains(&"hypervisor"))
}

pub(super) fn in_words() -> Result<String> {
    let processors = CpuInfo::current()?;
    Ok(format!(
        "{}{}, {} cores, {} of memory, Linux {}",
        processors.model_name(0).unwrap_or(std::env::consts::ARCH),
        if is_virtual(&processors) { " (a virtual machine)" } else { "" },
        std::thread::available_parallelism()?,
        ByteSize(Meminfo::current()?.mem_total),
        fs::read_to_string("/proc/sys/kernel/osrelease")?.trim()
    ))
}

fn find_cache(level: &str) -> Option<(String, i64)> {
    let read = |folder: &Path, name: &str| {
        Some(fs::read_to_string(folder.join(name)).ok()?.trim().to_owned())
    };
    fs::read_dir(CACHES).ok()?.flatten().find_map(|entry| {
        let folder = entry.path();
        if read(&folder, "level")? != level || read(&folder, "type")? == "Instruction" {
            return None;
        }
        let size = read(&folder, "size")?.replace('K', " KiB");
        Some((size, read(&folder, "ways_of_associativity")?.parse().ok()?))
    })
}
