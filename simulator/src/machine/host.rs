//! The machine that heapsmith runs on, as far as Linux tells.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use procfs::{CpuInfo, Current, Meminfo};
use toml::{Table, Value};

use super::Machine;

const CACHES: &str = "/sys/devices/system/cpu/cpu0/cache";

pub(super) fn describe() -> Result<String> {
    let nearest = match CpuInfo::current()?.vendor_id(0) {
        Some("GenuineIntel") => "intel",
        Some("AuthenticAMD") => "amd",
        _ if cfg!(target_arch = "aarch64") => "arm",
        _ => "generic",
    };
    let mut machine: Table = Machine::source(nearest)?.parse()?;
    let cores = std::thread::available_parallelism()?.get().min(256) as i64;
    machine.insert("cores".into(), cores.into());
    for (level, name) in [("1", "l1d"), ("2", "l2"), ("3", "llc")] {
        let (size, ways) =
            find_cache(level).with_context(|| format!("{CACHES} has no level {level}"))?;
        let cache = machine[name].as_table_mut().expect("the presets have all levels");
        cache.extend([("size".into(), Value::from(size)), ("ways".into(), ways.into())]);
    }
    Ok(format!(
        "# Cores, cache sizes and ways are this machine's. All else is the `{nearest}` preset's.\n{machine}"
    ))
}

pub(super) fn in_words() -> Result<String> {
    let processors = CpuInfo::current()?;
    let is_virtual = processors.flags(0).is_some_and(|flags| flags.contains(&"hypervisor"));
    Ok(format!(
        "{}{}, {} cores, {} of memory, Linux {}",
        processors.model_name(0).unwrap_or(std::env::consts::ARCH),
        if is_virtual { " (a virtual machine)" } else { "" },
        std::thread::available_parallelism()?,
        bytesize::ByteSize(Meminfo::current()?.mem_total),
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
