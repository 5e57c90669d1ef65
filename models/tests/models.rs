//! Properties that hold for every model, and the known placements of each.

use std::collections::BTreeMap;

use heapsmith_models::CallKind::{Free, Malloc, Realloc};
use heapsmith_models::{Allocator, Block, Call, Cause, ModelSpec, Observer};
use rand::prelude::*;

const ALL: [&str; 6] = [
    "tlsf:heap=16MiB",
    "tlsf:heap=16MiB,ifmalloc=true",
    "bbuddy:heap=16MiB",
    "tinyalloc:heap=16MiB",
    "tinyalloc:heap=16MiB,ifmalloc=true",
    "region:heap=16MiB",
];

fn build(spec: &str) -> Box<dyn Allocator> {
    spec.parse::<ModelSpec>().unwrap().build()
}

/// Fails on overlap or misalignment, and counts metadata accesses.
#[derive(Default)]
struct Shadow {
    ends: BTreeMap<u64, u64>,
    touches: u64,
    placed: Vec<Block>,
}

impl Observer for Shadow {
    fn metadata_read(&mut self, _: u64, _: u64) {
        self.touches += 1;
    }

    fn metadata_written(&mut self, _: u64, _: u64) {
        self.touches += 1;
    }

    fn served(&mut self, call: &Call, old: Option<Block>, new: Option<Block>) {
        if let Some(old) = old {
            assert_eq!(self.ends.remove(&old.start), Some(old.end()));
        }
        let Some(new) = new else { return };
        assert!(
            new.start <= new.address && new.address + call.size <= new.end(),
            "{call:?} got {new:?}"
        );
        assert_eq!(new.address % (1 << call.align_log2.max(3)), 0);
        assert!(
            self.ends.range(..new.end()).next_back().is_none_or(|(_, &end)| end <= new.start),
            "overlap"
        );
        self.ends.insert(new.start, new.end());
        self.placed.push(new);
    }
}

/// Serves seeded random calls, some too large to succeed, and returns the objects left live.
fn churn(allocator: &mut dyn Allocator, mut shadow: Option<&mut Shadow>) -> Vec<u32> {
    let mut random = StdRng::seed_from_u64(3);
    let mut live = [false; 600];
    for _ in 0..20_000 {
        let object = random.random_range(0..600);
        let size = random.random::<u64>()
            >> if random.random_ratio(1, 200) { 9 } else { random.random_range(47..64) };
        let call = match (live[object], random.random_ratio(1, 4)) {
            (false, false) => Call::new(Malloc, object as u32, size),
            (false, true) => {
                Call::new(Malloc, object as u32, size).aligned(random.random_range(1..15))
            }
            (true, true) => Call::new(Realloc, object as u32, size),
            (true, false) => Call::new(Free, object as u32, 0),
        };
        match allocator
            .serve(&[call], shadow.as_deref_mut().map(|shadow| shadow as &mut dyn Observer))
        {
            Ok(()) => live[object] = call.kind != Free,
            Err(stop) => assert!(matches!(stop.cause, Cause::OutOfMemory(_))),
        }
    }
    (0..600).filter(|&object| live[object as usize]).collect()
}

#[test]
fn blocks_are_aligned_and_apart_and_observing_changes_nothing() {
    for spec in ALL {
        let (mut observed, mut unobserved, mut shadow) =
            (build(spec), build(spec), Shadow::default());
        let live = churn(&mut *observed, Some(&mut shadow));
        churn(&mut *unobserved, None);
        assert!(shadow.placed.len() > 1000 && shadow.touches > 1000, "{spec}");
        assert_eq!(observed.live_blocks().len(), live.len(), "{spec}");
        assert_eq!(observed.live_blocks(), unobserved.live_blocks(), "{spec}");
        let in_blocks: u64 = observed.live_blocks().iter().map(|block| block.bytes).sum();
        assert!((in_blocks..=16 << 20).contains(&observed.footprint().peak_bytes), "{spec}");
    }
}

#[test]
fn freed_memory_merges_again() {
    for spec in ALL.into_iter().filter(|spec| !spec.starts_with("region")) {
        let mut allocator = build(spec);
        let frees: Vec<Call> =
            churn(&mut *allocator, None).iter().map(|&object| Call::new(Free, object, 0)).collect();
        allocator.serve(&frees, None).unwrap();
        let largest = if spec.starts_with("bbuddy") { (8 << 20) - 32 } else { 15 << 20 };
        assert_eq!(allocator.serve(&[Call::new(Malloc, 0, largest)], None), Ok(()), "{spec}");
    }
}

fn place(spec: &str, calls: &[Call]) -> Shadow {
    let mut shadow = Shadow::default();
    build(spec).serve(calls, Some(&mut shadow)).unwrap();
    shadow
}

#[test]
fn each_model_rounds_as_its_original_does() {
    let cost = |spec, size, align_log2| {
        place(spec, &[Call::new(Malloc, 0, size).aligned(align_log2)]).placed[0].bytes
    };
    assert_eq!([1, 17, 1025, 4368].map(|size| cost("tlsf", size, 0)), [32, 48, 1072, 4496]);
    assert_eq!(cost("tlsf:ifmalloc=true", 1, 0), 48);
    assert_eq!(
        [1, 4064, 4065, 8161].map(|size| cost("bbuddy", size, 0)),
        [4096, 4096, 8192, 16384]
    );
    assert_eq!([4096, 4097].map(|size| cost("bbuddy", size, 12)), [8192, 16384]);
    assert_eq!([1, 9].map(|size| cost("tinyalloc", size, 0)), [8, 16]);
}

#[test]
fn tlsf_grows_in_place_unless_wrapped() {
    let calls = [Call::new(Malloc, 0, 100), Call::new(Realloc, 0, 5000)];
    let moved =
        |spec| place(spec, &calls).placed.windows(2).any(|pair| pair[0].address != pair[1].address);
    assert!(!moved("tlsf") && moved("tlsf:ifmalloc=true"));
}

#[test]
fn tinyalloc_pays_for_each_step_of_a_walk() {
    let mut calls: Vec<Call> = (0..1000).map(|object| Call::new(Malloc, object, 8)).collect();
    calls.push(Call::new(Free, 999, 8));
    let newest = place("tinyalloc", &calls).touches;
    calls[1000].object = 0;
    assert_eq!(place("tinyalloc", &calls).touches - newest, 999);
}

#[test]
fn tinyalloc_stops_when_descriptors_or_steps_run_out() {
    let calls = |kind| (0..50_000).map(|object| Call::new(kind, object, 8)).collect::<Vec<_>>();
    assert_eq!(build("tinyalloc").serve(&calls(Malloc), None).unwrap_err().index, 2048);
    let mut large = build("tinyalloc:blocks=200000");
    large.serve(&calls(Malloc), None).unwrap();
    assert!(matches!(large.serve(&calls(Free), None).unwrap_err().cause, Cause::OverBudget(_)));
}

#[test]
fn wrong_parameters_are_named() {
    let error = |spec: &str| spec.parse::<ModelSpec>().unwrap_err().to_string();
    assert!(error("tlsf:blocks=3").contains("heap, ifmalloc"));
    assert!(error("bbuddy:heap=1").contains("64KiB"));
    assert!(error("tinyalloc:blocks=0").contains("positive"));
    assert!("TLSF:Heap=1MiB".parse::<ModelSpec>().is_ok());
}
