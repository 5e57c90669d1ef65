//! `generate` and `reproduce`.

use std::collections::HashMap;

use heapsmith_trace::{Event, Trace};

use crate::support::Scratch;

/// For each free, how many threads further on it is than the allocation.
fn distances(scratch: &Scratch, pattern: &str) -> Vec<u32> {
    scratch
        .run(&format!("heapsmith generate {pattern} -o t.hst --threads 3 --count 50 --rounds 2"));
    let (mut owners, mut distances) = (HashMap::new(), Vec::new());
    let trace = Trace::open(&scratch.path("t.hst")).unwrap();
    let visit = |event| match event {
        Event::Allocate { thread, object, .. } => drop(owners.insert(object, thread.0)),
        Event::Free { thread, object, .. } => distances.push((3 + thread.0 - owners[&object]) % 3),
        _ => unreachable!(),
    };
    trace.events().read(usize::MAX, visit).unwrap();
    distances
}

#[test]
fn patterns_differ_in_who_frees() {
    let scratch = Scratch::new();
    assert_eq!(distances(&scratch, "bulk"), [0; 300]);
    assert_eq!(distances(&scratch, "Pipeline"), [1; 300]);
    let random = distances(&scratch, "random");
    assert_eq!(random.len(), 300);
    assert!((0..3).all(|distance| random.iter().filter(|&&other| other == distance).count() > 70));
}

#[test]
fn a_trace_records_the_command_that_makes_it_again() {
    let scratch = Scratch::new();
    let info =
        scratch.json("heapsmith generate l4-mix -o a.hst --seed 7 && heapsmith info a.hst --json");
    assert_eq!([&info["allocations"], &info["frees"]], [22_000, 22_000]);
    let words: Vec<&str> =
        info["command"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect();
    scratch.run(&format!("{} -o b.hst; cmp a.hst b.hst", words.join(" ")));
    let sizes = |seed| {
        scratch.run(&format!("heapsmith generate l4-mix -o c.hst --seed {seed}; heapsmith place c.hst --allocator region | cut -d' ' -f4"))
    };
    assert_ne!(sizes(7), sizes(8));
    let count = |size: &str| sizes(7).lines().filter(|&line| line == size).count();
    assert!(count("1024") + count("4096") > 20_500 && count("16384") > 300 && count("18432") > 300);

    let mapped = scratch
        .json("heapsmith generate bulk -o m.hst --mappings --count 9; heapsmith info m.hst --json");
    assert_eq!([&mapped["allocations"], &mapped["peak_mapped_bytes"]], [0, 4 * 9 * 4096]);
}

#[test]
fn impossible_workloads_are_refused() {
    let scratch = Scratch::new();
    let cases = [
        ("bulk --threads 0", "1 to 4096 threads"),
        ("bulk --count 99999999999", "the limit is"),
        ("bulk --rounds 99999999999", "2^32"),
        ("bulk --align 24", "power of two"),
        ("fill --size 1PiB", "2^47"),
        ("fill --rounds 2", "no rounds"),
        ("l4-mix --size 8", "sizes of its own"),
    ];
    for (arguments, cause) in cases {
        scratch.refuses(&format!("heapsmith generate {arguments} -o t.hst"), cause);
    }
    assert!(!scratch.path("t.hst").exists());
}

/// `docs/results/papers.md` explains those that differ.
#[test]
fn the_published_results_are_reproduced() {
    let output = Scratch::new().json("heapsmith reproduce --json");
    let findings = output["findings"].as_array().unwrap();
    let expected = [
        ("sqlite", "smallest heap, bbuddy"),
        ("sqlite", "smallest heap, mimalloc"),
        ("sqlite", "order of memory"),
        ("sqlite", "order of malloc's cost"),
        ("sqlite", "tinyalloc's malloc"),
        ("redis", "order of memory"),
        ("start-up", "grows from"),
        ("fill", "5.12 million"),
        ("memcached", "TLB misses"),
        ("memcached", "speed with DRAM"),
        ("patterns", "extra pages"),
        ("l4", "the list's free"),
        ("l4", "the bitmap's free"),
        ("l4", "1,438 objects"),
    ];
    for (experiment, start) in expected {
        let named = findings.iter().filter(|finding| {
            finding["experiment"] == experiment
                && finding["what"].as_str().unwrap().starts_with(start)
        });
        assert!(named.clone().count() > 0, "{experiment}: {start}");
        named.for_each(|finding| assert_eq!(finding["agrees"], true, "{finding}"));
    }
}

#[test]
fn an_experiment_that_lacks_its_program_says_so_and_the_others_run() {
    let output = Scratch::new()
        .output("command=$(command -v heapsmith); PATH=/nowhere $command reproduce redis l4");
    let [results, message] =
        [&output.stdout, &output.stderr].map(|bytes| crate::support::text(bytes));
    assert_eq!(output.status.code(), Some(1));
    assert!(
        results.contains("smallpools") && message.contains("redis-server"),
        "{results}{message}"
    );
}
