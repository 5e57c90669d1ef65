//! What holds for every model in the catalogue.

mod support;

use heapsmith_models::CallKind::{Free, Malloc, Realloc};
use heapsmith_models::{
    Allocator, Call, Cause, MODELS, MappingCall, ModelSpec, Observer, Profile, assemble,
};
use rand::prelude::*;
use support::Shadow;

const THREADS: u32 = 3;
const OBJECTS: usize = 600;
const VARIANTS: [&str; 12] = [
    "mimalloc-unikraft:port=true",
    "bbuddy:regions=0x900000-0x1100000/0x11000-0xa0000/0x347000-0x8ff000",
    "tlsf:ifmalloc=true",
    "tinyalloc:ifmalloc=true",
    "pools:count=20,general=bbuddy",
    "customalloc:sizes=16/24/4096,general=tinyalloc",
    "customalloc:general=bbuddy",
    "osv:cores=2",
    "slab:cores=1",
    "slub:cores=64",
    "ucat:dram=1,nvm=2",
    "l4-bitmap:smallpools=false",
];

/// Each model and variant, in a heap that the churn overruns now and then.
fn specs() -> impl Iterator<Item = (&'static str, ModelSpec)> {
    let mut profile = Profile::new(THREADS);
    (1..200).for_each(|size| profile.count(size));
    MODELS.iter().map(|model| model.name).chain(VARIANTS).map(move |name| {
        let spec: ModelSpec = name.parse().unwrap();
        let mib = match spec.info().name {
            _ if name.contains("regions") => return (name, spec),
            _ if name.contains("port") => 520,
            "mimalloc-unikraft" => 264,
            "ucat" => 60,
            "pools" => 32,
            _ => 16,
        };
        (name, spec.fitted(&profile).with_heap(mib << 20))
    })
}

fn is_served(allocator: &mut dyn Allocator, call: Call, shadow: Option<&mut Shadow>) -> bool {
    let outcome = allocator.serve(&[call], shadow.map(|shadow| shadow as &mut dyn Observer));
    outcome.inspect_err(|stop| assert!(matches!(stop.cause, Cause::OutOfMemory(_)))).is_ok()
}

/// Serves seeded random calls, some too large to succeed, and returns the objects left live.
fn churn(
    allocator: &mut dyn Allocator,
    seed: u64,
    calls: usize,
    mut shadow: Option<&mut Shadow>,
) -> Vec<u32> {
    let mut random = StdRng::seed_from_u64(seed);
    let mut live = [false; OBJECTS];
    for _ in 0..calls {
        let object = random.random_range(0..OBJECTS);
        let size = match random.random_range(0..400) {
            0 => 1 << 56 >> random.random_range(0..11),
            1..4 => random.random_range(0..5 << 20),
            4..40 => {
                (1u64 << random.random_range(3..15)).saturating_sub(random.random_range(0..3) * 8)
            }
            _ => random.random::<u64>() >> random.random_range(47..64),
        };
        let align_log2 = if random.random_ratio(1, 50) {
            *[15, 18, 21, 22, 23, 26, 47].choose(&mut random).unwrap()
        } else {
            random.random_range(1..15)
        };
        let call = match (live[object], random.random_ratio(1, 4)) {
            (false, false) => Call::new(Malloc, object as u32, size),
            (false, true) => Call::new(Malloc, object as u32, size).aligned(align_log2),
            (true, true) => Call::new(Realloc, object as u32, size),
            (true, false) => Call::new(Free, object as u32, 0),
        };
        let call = call.made_by(random.random_range(0..THREADS), random.random_range(0..4));
        if is_served(allocator, call, shadow.as_deref_mut()) {
            live[object] = call.kind != Free;
        }
    }
    (0..OBJECTS as u32).filter(|&object| live[object as usize]).collect()
}

fn free_all(allocator: &mut dyn Allocator, objects: impl IntoIterator<Item = u32>) {
    let frees: Vec<Call> = objects.into_iter().map(|object| Call::new(Free, object, 0)).collect();
    allocator.serve(&frees, None).unwrap();
}

/// Allocates until there is no room, frees it all, and returns the bytes that it got.
fn capacity(allocator: &mut dyn Allocator, size: u64) -> u64 {
    let count =
        (0..).find(|&object| !is_served(allocator, Call::new(Malloc, object, size), None)).unwrap();
    free_all(allocator, 0..count);
    u64::from(count) * size
}

#[test]
fn blocks_are_aligned_and_apart_and_observing_changes_nothing() {
    for (name, spec) in specs() {
        println!("{name}");
        let (mut observed, mut unobserved, mut shadow) =
            (spec.build(), spec.build(), Shadow::default());
        let live = churn(&mut *observed, 3, 20_000, Some(&mut shadow));
        churn(&mut *unobserved, 3, 20_000, None);
        assert!(shadow.placed.len() > 500 && shadow.touches > 1000);
        assert_eq!(observed.live_blocks().count(), live.len());
        assert!(observed.live_blocks().eq(unobserved.live_blocks()));
        let in_blocks: u64 = observed.live_blocks().map(|block| block.bytes).sum();
        let footprint = observed.footprint();
        assert!(in_blocks <= footprint.bytes && footprint.bytes <= footprint.peak_bytes);
        assert!(footprint.peak_bytes <= spec.heap_bytes());
    }
}

#[test]
fn the_catalogue_states_an_alignment_that_is_kept() {
    for (name, spec) in specs() {
        let (mut allocator, mut shadow) = (spec.build(), Shadow::default());
        let calls: Vec<Call> = (9..400).map(|size| Call::new(Malloc, size, size.into())).collect();
        allocator.serve(&calls, Some(&mut shadow)).unwrap();
        assert!(
            shadow.placed.iter().all(|block| block.address % spec.info().alignment == 0),
            "{name}"
        );
    }
}

#[test]
fn memory_is_reusable_once_all_is_freed() {
    for (name, spec) in specs().filter(|(_, spec)| spec.info().frees) {
        let mut allocator = spec.build();
        let live = churn(&mut *allocator, 4, 10_000, None);
        free_all(&mut *allocator, live);
        assert!(allocator.live_blocks().next().is_none(), "{name}");
        // Designs with caches keep some, for each core and size, that other requests cannot have.
        let caches_mib = match spec.info().name {
            "mimalloc-unikraft" => 32,

            "osv" => 5,
            "slub" | "slab" => 2,
            "osv-llfree" | "customalloc" => 1,
            _ => 0,
        };
        let (fresh, after) =
            (capacity(&mut *spec.build(), 60_000), capacity(&mut *allocator, 60_000));
        assert!(
            fresh > 8 << 20 && after + (caches_mib << 20) >= fresh,
            "{name}: {after} of {fresh}"
        );
        // And those do not grow, however often it is filled.
        let rounds = [0; 20].map(|_| capacity(&mut *allocator, 3000));
        assert!(rounds[19] > 0 && rounds[19] >= rounds[1], "{name}: {rounds:?}");
    }
}

#[test]
fn any_heap_gives_a_result_and_never_a_panic() {
    let heaps = (16..26).flat_map(|log2| [1 << log2, (3 << log2) + 1000]).chain([1 << 44]);
    for (seed, heap) in (0..).zip(heaps) {
        for (name, spec) in specs() {
            println!("{name} in {heap}");
            let mut allocator = spec.with_heap(heap).build();
            churn(&mut *allocator, seed, 1500, Some(&mut Shadow::default()));
            assert!(allocator.footprint().peak_bytes <= heap);
        }
    }
}

#[test]
fn mappings_share_the_heap_and_come_back_in_any_pieces() {
    let mut served = Vec::new();
    for (name, spec) in specs().filter(|(_, spec)| spec.build().serves_mappings()) {
        served.push(spec.info().name);
        let (mut allocator, mut random) = (spec.build(), StdRng::seed_from_u64(5));
        allocator.serve(&[Call::new(Malloc, 0, 100)], None).unwrap();
        let (before, mut pages) = (allocator.footprint().bytes, [0u64; 12]);
        for _ in 0..2000 {
            let [mapping, other] = [0; 2].map(|_| random.random_range(0..pages.len()));
            let call = if pages[mapping] > 1 && pages[other] == 0 {
                let at = random.random_range(1..pages[mapping]);
                (pages[mapping], pages[other]) = (at, pages[mapping] - at);
                MappingCall::Split { mapping: mapping as u32, at: at << 12, tail: other as u32 }
            } else {
                pages[mapping] =
                    if random.random_ratio(2, 3) { 0 } else { random.random_range(1..1200) };
                MappingCall::Resize {
                    thread: 0,
                    mapping: mapping as u32,
                    bytes: pages[mapping] << 12,
                }
            };
            if allocator.serve_mapping(call).is_err() {
                pages[mapping] = 0;
            }
            let mut blocks: Vec<_> = allocator.live_blocks().collect();
            blocks.sort_by_key(|block| block.start);
            assert!(blocks.windows(2).all(|pair| pair[0].end() <= pair[1].start), "{name}");
            assert!(allocator.footprint().bytes >= pages.iter().sum::<u64>() << 12, "{name}");
        }
        for mapping in 0..pages.len() as u32 {
            allocator.serve_mapping(MappingCall::Resize { thread: 0, mapping, bytes: 0 }).unwrap();
        }
        let page_pools = if spec.info().name == "osv" { 8 << 20 } else { 0 };
        assert!(allocator.footprint().bytes <= before + page_pools, "{name}");
    }
    let expected = [
        "bbuddy",
        "osv",
        "osv-llfree",
        "ucat",
        "l4-list",
        "l4-bitmap",
        "buddy",
        "slab",
        "slob",
        "slub",
    ];
    assert_eq!(served[..expected.len()], expected);
}

#[test]
fn an_assembly_keeps_its_models_apart() {
    let models = ["tlsf:heap=8MiB", "pools:heap=8MiB,count=9", "osv:heap=16MiB", "tlsf:heap=8MiB"];
    let mut assembly = assemble(models.map(support::build).into(), [0, 1, 2, 3].into());
    let live = churn(&mut *assembly, 6, 10_000, Some(&mut Shadow::default()));
    let (whole, parts) = (assembly.footprint(), assembly.footprints());
    assert_eq!(assembly.live_blocks().count(), live.len());
    assert!(parts.iter().all(|part| part.peak_bytes > 1 << 20));
    assert_eq!(whole.bytes, parts.iter().map(|part| part.bytes).sum());
    assert!(
        (whole.bytes..=parts.iter().map(|part| part.peak_bytes).sum()).contains(&whole.peak_bytes)
    );
}
