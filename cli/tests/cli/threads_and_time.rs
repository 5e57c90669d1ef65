//! Traces have a clock and the ends of threads, and replays keep to both.

use std::fmt::Write;

use rand::prelude::*;
use serde_json::Value;

use crate::support::Scratch;
use crate::traces::number;

const MIB: f64 = 1024.0 * 1024.0;

/// `lines` are exported text, without its first and last lines.
fn imported(lines: &str) -> Scratch {
    let scratch = Scratch::new();
    std::fs::write(scratch.path("log"), format!("heapsmith-text 2\n{lines}end\n")).unwrap();
    scratch.run("heapsmith import log -o trace.hst");
    scratch
}

/// The peak, the mean and the final footprint.
fn assert_mib(result: &Value, expected: [f64; 3], tolerance: f64) {
    for (figure, expected) in ["peak", "mean", "final"].into_iter().zip(expected) {
        let mib = number(&result[format!("{figure}_footprint_bytes")]) as f64 / MIB;
        assert!((mib - expected).abs() <= tolerance, "{figure} is not {expected}: {result}");
    }
}

fn on_watchful(scratch: &Scratch, flags: &str, options: &str) -> Value {
    scratch.compile("watchful.c", "watchful.so", &format!("-shared -fPIC {flags}"));
    let command =
        format!("heapsmith compare trace.hst --allocators lib:watchful.so --json {options}");
    let result = scratch.json(&command)["results"][0].take();
    assert!(result["failure"].is_null(), "{result}");
    result
}

#[test]
fn a_recording_shows_pauses_and_the_ends_of_threads() {
    let scratch = Scratch::new();
    scratch.run("cc -pthread -fno-builtin \"$REPO/figures/inputs/threads.c\" -o threads");
    for tracer in ["preload", "dynamorio"] {
        scratch.run(&format!(
            "heapsmith record --tracer {tracer} --accesses none ./threads pool 3 2 1"
        ));
        let info = scratch.info();
        assert_eq!([&info["threads"], &info["thread_ends"]], [4, 3], "{tracer}");
        assert!(info["duration_seconds"].as_f64().unwrap() >= 0.2, "{info}");
        assert!(number(&info["final_live_bytes"]) < 100_000, "{info}");
        let text = scratch.run("heapsmith export trace.hst | tee text");
        assert_eq!(
            scratch.run("heapsmith import text -o again.hst; heapsmith export again.hst"),
            text
        );
        // Each thread sleeps for 0.1 s between its last request and its end.
        let (mut now, mut last_request) = (0, [0; 4]);
        for words in text.lines().map(|line| line.split(' ').collect::<Vec<_>>()) {
            match (words[0], words.get(1).and_then(|word| word.parse::<usize>().ok())) {
                ("time", Some(time)) => now = time,
                ("malloc", Some(thread)) => last_request[thread] = now,
                ("exit", Some(thread)) => assert!(now - last_request[thread] > 20_000, "{tracer}"),
                _ => {}
            }
        }
    }
}

#[test]
fn each_thread_is_replayed_on_its_own_and_ends_when_it_did() {
    let mut lines = String::from("malloc 0 0 8 0\n");
    (1..=100).for_each(|thread| {
        writeln!(lines, "malloc {thread} {thread} 8 0\nfree {thread} {thread} 8").unwrap()
    });
    lines += "time 1000000\n";
    (1..=80).for_each(|thread| writeln!(lines, "exit {thread}").unwrap());
    lines += "time 4000000\n";
    assert_mib(&on_watchful(&imported(&lines), "", "--placement-only"), [101.0, 41.0, 21.0], 2.0);
}

#[test]
fn an_allocator_sees_an_hour_pass_at_once() {
    let lines = "malloc 0 1 33554432 0\nfree 0 1 0\ntime 30000000\nmalloc 0 2 8 0\n\
                 time 900000000\nmalloc 0 3 8 0\ntime 3600000000\n";
    let scratch = imported(lines);
    assert_eq!(scratch.info()["duration_seconds"], 3600.0);
    assert_mib(&on_watchful(&scratch, "-DLATE_PURGE", "--rounds 1"), [33.0, 9.0, 1.0], 1.0);
}

#[test]
fn without_a_clock_the_mean_is_over_calls() {
    let scratch = Scratch::new();
    scratch.fill_trace("trace.hst", 1000, 32_000);
    assert!(scratch.info()["duration_seconds"].is_null());
    assert_mib(&on_watchful(&scratch, "", "--placement-only"), [32.2, 16.6, 1.0], 1.0);
}

#[test]
fn threads_that_run_at_once_keep_the_order_of_calls_on_each_object() {
    let (mut random, mut lines, mut is_live) =
        (StdRng::seed_from_u64(3), String::new(), [false; 40]);
    for step in 0..20_000 {
        let (thread, object) =
            (step / 2000 + random.random_range(0..5), random.random_range(0..40));
        let is_realloc = is_live[object] && random.random();
        let _ = match is_live[object] {
            true if is_realloc => writeln!(lines, "realloc {thread} {object} 99 0 0"),
            true => writeln!(lines, "free {thread} {object} 0"),
            false => writeln!(lines, "malloc {thread} {object} 50 0"),
        };
        is_live[object] ^= !is_realloc;
        if step % 500 == 0 {
            let _ = writeln!(lines, "exit {thread}");
        }
    }
    let result = on_watchful(&imported(&lines), "", "--rounds 1");
    assert!(result["latency_ns"]["mean"].as_f64().unwrap() > 0.0, "{result}");
}

#[test]
fn a_replaying_thread_that_is_woken_too_early_is_woken_again() {
    let scratch = Scratch::new();
    scratch.compile("early_wake_up.c", "waiter", "-I\"$REPO/simulator/c\"");
    assert_eq!(scratch.run("./waiter"), "1\n");
}

#[test]
fn the_sweeper_works_in_a_replay_as_the_estimator_says() {
    let mut lines = String::from("malloc 0 0 8 0\n");
    for round in 1..=4 {
        (1..=4096).for_each(|object| writeln!(lines, "malloc 1 {object} 8000 0").unwrap());
        (1..=4096).for_each(|object| writeln!(lines, "free 1 {object} 0").unwrap());
        let _ = writeln!(lines, "time {}", 1000 * round);
    }
    let scratch = imported(&(lines + "time 6000000\n"));
    scratch.run(
        "sed '/^format/a decay_ms = 1000' \"$REPO/examples/builds/c/design.toml\" >design.toml",
    );
    scratch.run("heapsmith synth design.toml -o out");
    let output = scratch.json(
        "heapsmith compare trace.hst --placement-only --json --allocators lib:out/libheapsmith_alloc.so,design:out",
    );
    // The first round finds that all was needed a moment ago, and the second releases it.
    output["results"]
        .as_array()
        .unwrap()
        .iter()
        .for_each(|it| assert_mib(it, [32.0, 10.7, 0.0], 2.0));
}
