//! Refuses a machine that cannot exist, or that is too large to simulate.

use anyhow::{Result, ensure};

use super::{Geometry, LINE_BYTES, MOST_TIERS, Specification};

const MOST_CORES: usize = 256;
const MOST_OVERLAPPED: u32 = 256;
const MOST_WAYS: usize = 256;
const MOST_FIRST_LEVEL_ENTRIES: usize = 1 << 14;
const MOST_PRIVATE_ENTRIES: usize = 1 << 20;
const MOST_SHARED_ENTRIES: usize = 1 << 25;

pub(super) fn check(machine: &Specification) -> Result<()> {
    let Specification { gigahertz, cores, l1d, l2, llc, dtlb, stlb, walk_caches, memory, .. } =
        machine;
    ensure!(
        (0.001..=100.0).contains(gigahertz),
        "gigahertz is {gigahertz:?}; it must be from 0.001 to 100"
    );
    ensure!(
        (1..=MOST_CORES).contains(cores),
        "cores is {cores}; it must be from 1 to {MOST_CORES}"
    );
    let caches = [
        ("l1d", l1d, MOST_FIRST_LEVEL_ENTRIES),
        ("l2", l2, MOST_PRIVATE_ENTRIES),
        ("llc", llc, MOST_SHARED_ENTRIES),
    ];
    for (name, cache, most) in caches {
        let bytes = cache.size.as_u64();
        ensure!(
            bytes % LINE_BYTES == 0 && (bytes % 1000 != 0 || bytes % 1024 == 0),
            "{name}.size is {bytes} bytes, which is not how caches are made; write KiB or MiB, not KB or MB"
        );
        check_geometry(name, "64-byte lines", cache.geometry(), most)?;
        ensure!(cache.cycles >= l1d.cycles, "{name}.cycles is less than l1d.cycles");
    }
    for (name, tlb, most) in
        [("dtlb", dtlb, MOST_FIRST_LEVEL_ENTRIES), ("stlb", stlb, MOST_PRIVATE_ENTRIES)]
    {
        check_geometry(name, "entries", tlb.geometry(), most)?;
        tlb.huge.map_or(Ok(()), |huge| {
            check_geometry(&format!("{name}.huge"), "entries", huge, most)
        })?;
    }
    ensure!(
        machine.overlap.is_none_or(|it| [it.window, it.misses]
            .iter()
            .all(|it| (1..=MOST_OVERLAPPED).contains(it))),
        "overlap.window and overlap.misses must be from 1 to {MOST_OVERLAPPED}"
    );
    ensure!(dtlb.cycles == 0, "dtlb.cycles must be 0: a hit there is part of l1d.cycles");
    ensure!(
        walk_caches.iter().all(|&entries| entries <= MOST_WAYS),
        "each of walk_caches may have at most {MOST_WAYS} entries"
    );
    ensure!(
        (1..=MOST_TIERS).contains(&memory.len()),
        "there must be 1 to {MOST_TIERS} [[memory]] tiers"
    );
    for (index, tier) in memory.iter().enumerate() {
        let (name, is_last) = (&tier.name, index + 1 == memory.len());
        ensure!(
            tier.capacity.is_some() || is_last,
            "memory {name:?} needs a capacity, since another tier follows"
        );
        ensure!(
            tier.capacity.is_none() || !is_last,
            "memory {name:?} takes all that is left, so it can have no capacity"
        );
        ensure!(
            tier.read_cycles >= l1d.cycles,
            "read_cycles of memory {name:?} is less than l1d.cycles"
        );
        ensure!(
            memory[..index].iter().all(|other| other.name != *name),
            "two tiers of memory are named {name:?}"
        );
    }
    Ok(())
}

fn check_geometry(name: &str, unit: &str, geometry: Geometry, most: usize) -> Result<()> {
    let Geometry { entries, ways } = geometry;
    ensure!(
        (1..=MOST_WAYS).contains(&ways),
        "{name}.ways is {ways}; it must be from 1 to {MOST_WAYS}"
    );
    ensure!(
        (1..=most).contains(&entries),
        "{name} has {entries} {unit}; it must have from 1 to {most}"
    );
    ensure!(
        entries % ways == 0,
        "{name} has {entries} {unit}, which do not divide into sets of {ways} ways"
    );
    Ok(())
}
