//! A program of several processes is one program.

use serde_json::Value;

use crate::support::Scratch;
use crate::traces::number;

fn recorded() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("prefork.c", "server", "");
    // The first recording's workers stay in the folder, and must not count.
    scratch.run("heapsmith record ./server; heapsmith record ./server");
    scratch
}

fn rows(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[test]
fn info_and_compare_take_the_whole_recording() {
    let scratch = recorded();
    let info = scratch.info();
    let (lead, workers) = rows(&info["processes"]).split_first().unwrap();
    assert_eq!((&lead["trace"], workers.len()), (&"trace.hst".into(), 12));
    assert!(workers.iter().all(|it| it["parent_id"] == lead["process_id"] && it["forked"] == true));
    assert!(scratch.run("heapsmith info trace.hst").contains("The recording: 13 processes"));

    let command = "heapsmith compare trace.hst --allocators glibc,jemalloc --rounds 1";
    let output = scratch.json(&format!("{command} --json"));
    assert!(rows(&output["results"]).iter().all(|it| it["trace"] == "trace.hst"));
    let whole = &output["recordings"][0];
    let calls = |it: &Value| number(&it["allocations"]) + number(&it["frees"]);
    assert_eq!(number(&whole["calls"]), rows(&info["processes"]).iter().map(calls).sum::<u64>());
    let replayed = rows(&whole["replayed"]);
    assert_eq!(replayed.iter().map(|it| number(&it["processes"])).sum::<u64>(), 13);
    assert!(replayed.len() <= 8 && replayed[0]["share_of_calls"].as_f64().unwrap() < 0.1);
    let mean = |part: &Value| number(&part["results"][0]["mean_footprint_bytes"]);
    assert!(mean(whole) > mean(&replayed[0]) && mean(&replayed[1]) < 1 << 20, "{whole}");
    assert!(scratch.run(command).contains("All its 13 processes"));
    assert_eq!(
        scratch.json(&format!("{command} --one-trace --json"))["recordings"],
        Value::Array(Vec::new())
    );
}

#[test]
fn a_design_is_made_for_the_workers_and_says_so() {
    let scratch = recorded();
    let has_workers_class = || scratch.run("cat out/design.toml").contains(" 5008,");
    let text = scratch.run("heapsmith synth trace.hst --no-timing -o out");
    assert!(text.contains("made for 13 processes") && has_workers_class(), "{text}");
    scratch.run(
        "LD_PRELOAD=out/libheapsmith_alloc.so ./server; heapsmith check out/design.toml trace.hst",
    );
    let text = scratch.run("heapsmith synth trace.hst --one-trace --no-timing -o out");
    assert!(!text.contains("processes") && !has_workers_class(), "{text}");
}

#[test]
fn bench_gives_the_mean_and_counts_shared_pages_once() {
    let program = "$a = 1 x 4e7; fork and fork; select undef, undef, undef, 0.4; 1 while wait > 0";
    let output = Scratch::new().json(&format!(
        "heapsmith bench --json --rounds 2 --allocators glibc -- perl -e '{program}'"
    ));
    let bytes = |figure: &str| output["results"][0][figure]["mean"].as_f64().unwrap();
    let (mean, peak) = (bytes("mean_resident_bytes"), bytes("peak_resident_bytes"));
    assert!(mean > 2e7 && mean < 1.02 * peak, "{output}");
    assert!((0.7..1.5).contains(&(bytes("mean_proportional_bytes") / mean)), "{output}");
}
