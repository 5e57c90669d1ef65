//! What each model is known to do.

mod support;

use heapsmith_models::CallKind::{Free, Malloc, Realloc};
use heapsmith_models::{Call, CallKind, HEAP_BASE, ModelSpec, Profile};
use support::{Shadow, build};

fn place(spec: &str, calls: &[Call]) -> Shadow {
    let mut shadow = Shadow::default();
    build(spec).serve(calls, Some(&mut shadow)).unwrap();
    shadow
}

fn each(kind: CallKind, count: u32, size: u64) -> Vec<Call> {
    (0..count).map(|object| Call::new(kind, object, size)).collect()
}

fn peak(spec: &str, calls: &[Call]) -> u64 {
    let mut allocator = build(spec);
    allocator.serve(calls, None).unwrap();
    allocator.footprint().peak_bytes
}

#[test]
fn each_model_rounds_as_its_original_does() {
    let cost = |spec, size, align_log2| {
        place(spec, &[Call::new(Malloc, 0, size).aligned(align_log2)]).placed[0].bytes
    };
    let cases: [(&str, u8, &[u64], &[u64]); 19] = [
        ("tlsf", 0, &[1, 17, 1025, 4368], &[32, 48, 1072, 4496]),
        ("tlsf:ifmalloc=true", 0, &[1], &[48]),
        ("tlsf:ifmalloc=true", 3, &[16], &[48]),
        ("tlsf:ifmalloc=true", 4, &[1], &[64]),
        ("bbuddy", 0, &[1, 4064, 4065, 8161], &[4096, 4096, 8192, 16384]),
        ("bbuddy", 12, &[4096, 4097], &[8192, 16384]),
        ("tinyalloc", 0, &[1, 9], &[8, 16]),
        ("pools", 0, &[1, 256, 257, 1560, 1561], &[264, 264, 520, 1568, 1584]),
        ("mimalloc-unikraft", 0, &[1, 17, 65, 1025, 3 << 20], &[8, 32, 80, 1280, 3 << 20]),
        ("osv", 0, &[1, 1024, 1025, 4096, 8128, 8129], &[8, 1024, 4096, 4096, 8192, 12288]),
        ("osv", 12, &[4096, 8192], &[4096, 12288]),
        ("osv-llfree", 12, &[4096, 8192], &[4096, 8192]),
        ("ucat", 0, &[1300, 1 << 20, (1 << 20) + 1], &[2048, 1 << 20, (1 << 20) + 4096]),
        ("l4-list", 0, &[128, 1025], &[1024, 2048]),
        ("l4-bitmap", 0, &[128, 1008, 1009], &[128, 1008, 1024]),
        ("buddy", 0, &[1, 4096, 8193], &[4096, 4096, 16384]),
        ("slab", 0, &[1, 65, 8193], &[32, 96, 16384]),
        ("slub", 0, &[1, 65, 129, 193], &[8, 96, 192, 256]),
        ("slob", 0, &[1, 4087, 4088], &[10, 4096, 4096]),
    ];
    for (spec, align_log2, sizes, expected) in cases {
        assert_eq!(
            sizes.iter().map(|&size| cost(spec, size, align_log2)).collect::<Vec<_>>(),
            expected,
            "{spec}"
        );
    }
}

#[test]
fn tlsf_grows_in_place_unless_wrapped() {
    let calls = [Call::new(Malloc, 0, 100), Call::new(Realloc, 0, 5000)];
    let moved =
        |spec| place(spec, &calls).placed.windows(2).any(|pair| pair[0].address != pair[1].address);
    assert!(!moved("tlsf") && moved("tlsf:ifmalloc=true"));
}

#[test]
fn linear_searches_pay_for_each_step() {
    let extra_steps = |spec, setup: &[Call], near, far| {
        let touches = |last| place(spec, &[setup, &[last]].concat()).touches;
        touches(far) - touches(near)
    };
    let (filled, free) = (each(Malloc, 1000, 8), |object| Call::new(Free, object, 8));
    assert_eq!(extra_steps("tinyalloc", &filled, free(999), free(0)), 999);
    let holes: Vec<Call> =
        filled.iter().copied().chain((1..500).map(|half| free(2 * half))).collect();
    assert_eq!(extra_steps("l4-list", &holes, free(1), free(999)), 499);
    assert_eq!(extra_steps("l4-bitmap:smallpools=false", &holes, free(1), free(999)), 0);
    // Each page holds one, and keeps a hole that is too small for another.
    let search = |pages| {
        let touches = |count| place("slob", &each(Malloc, count, 3000)).touches;
        touches(pages + 1) - touches(pages)
    };
    assert!((980..1020).contains(&(search(1100) - search(100))));
}

#[test]
fn tinyalloc_stops_only_when_descriptors_run_out() {
    assert_eq!(build("tinyalloc").serve(&each(Malloc, 50_000, 8), None).unwrap_err().index, 2048);
    let oldest_first = [each(Malloc, 50_000, 8), each(Free, 50_000, 8)].concat();
    assert!(place("tinyalloc:blocks=200000", &oldest_first).touches > 50_000 * 49_999 / 2);
}

#[test]
fn a_full_pool_falls_to_a_larger_one_and_then_to_the_general_allocator() {
    let blocks = place("pools:count=2", &each(Malloc, 7, 100)).placed;
    assert_eq!(
        blocks.iter().map(|block| block.bytes).collect::<Vec<_>>(),
        [264, 264, 520, 520, 1568, 1568, 128]
    );
}

#[test]
fn customalloc_keeps_the_commonest_sizes_until_memory_runs_out() {
    let mut profile = Profile::new(1);
    [40, 48, 100, 33].into_iter().for_each(|size| profile.count(size));
    let spec = "customalloc:classes=1,heap=1MiB".parse::<ModelSpec>().unwrap().fitted(&profile);
    let after_freeing = |size, next_size| {
        let (mut allocator, mut shadow) = (spec.build(), Shadow::default());
        let calls = [each(Malloc, 5000, size), each(Free, 5000, size), each(Malloc, 1, next_size)];
        allocator.serve(&calls.concat(), Some(&mut shadow)).unwrap();
        shadow.placed[5000].address == shadow.placed[0].address
    };
    assert!(after_freeing(100, 1000) && !after_freeing(40, 1000) && after_freeing(40, 900_000));
}

#[test]
fn per_core_designs_keep_threads_apart() {
    let calls = [0, 1].map(|thread| Call::new(Malloc, thread, 64).made_by(thread, 0));
    let share_a_page = |spec: &str| {
        let blocks = place(spec, &calls).placed;
        blocks[0].address / 4096 == blocks[1].address / 4096
    };
    for name in ["osv", "osv-llfree", "slub"] {
        assert!(
            share_a_page(&format!("{name}:cores=1")) && !share_a_page(&format!("{name}:cores=2")),
            "{name}"
        );
    }
    assert!(!share_a_page("mimalloc-unikraft"));
}

#[test]
fn mimalloc_takes_a_whole_region_or_two_as_published() {
    let one = each(Malloc, 1, 8);
    assert_eq!(peak("mimalloc-unikraft", &one), 260 << 20);
    assert_eq!(peak("mimalloc-unikraft:port=true", &one), (516 << 20) + 4224);
}

#[test]
fn ucat_takes_its_pages_in_the_set_ratio() {
    let spec = "ucat:dram=1,nvm=4,heap=1000MiB";
    let blocks = place(spec, &each(Malloc, 100, 1 << 20)).placed;
    let dram = HEAP_BASE..HEAP_BASE + (200 << 20);
    assert_eq!(blocks.iter().filter(|block| dram.contains(&block.address)).count(), 20);
    assert_eq!(build(spec).backing().tiers[0], (dram, 0));
}

/// The first calls of a guest that runs SQLite on Unikraft 0.17, and the addresses that it got.
#[test]
fn bbuddy_in_a_guests_regions_gives_the_guests_addresses() {
    let calls =
        [(120, 0), (120, 0), (536, 5), (1024, 12), (65536, 6), (400, 0), (65536, 6), (65536, 4)];
    let calls: Vec<Call> = (0..)
        .zip(calls)
        .map(|(object, (size, log2))| Call::new(Malloc, object, size).aligned(log2))
        .collect();
    let blocks = place("bbuddy:regions=0x11000-0xa0000/0x347000-0x7fe0000", &calls).placed;
    let offsets: Vec<u64> = blocks.iter().map(|block| block.address - HEAP_BASE).collect();
    assert_eq!(
        offsets,
        [0x13020, 0x14020, 0x15020, 0x17000, 0x7fc0040, 0x348020, 0x360040, 0x80020]
    );
}

#[test]
fn wrong_parameters_are_named() {
    let cases = [
        ("tlsf:blocks=3", "heap, ifmalloc"),
        ("bbuddy:heap=1", "64KiB"),
        ("bbuddy:regions=0x1000-0x9000/0x8000-0x20000", "apart"),
        ("bbuddy:regions=0x1000-0x9000,heap=1MiB", "not both"),
        ("tinyalloc:blocks=0", "positive"),
        ("osv:cores=65", "1 to 64"),
        ("pools:sizes=256/x", "256/512/1560"),
        ("pools:sizes=trace", "spelt out"),
        ("pools:general=slub", "tlsf, bbuddy, tinyalloc"),
        ("ucat:dram=0", "dram or of nvm"),
    ];
    for (spec, cause) in cases {
        assert!(spec.parse::<ModelSpec>().unwrap_err().to_string().contains(cause), "{spec}");
    }
    assert!("TLSF:Heap=1MiB".parse::<ModelSpec>().is_ok());
}
