//! A sample of each released format still opens whole.

use crate::support::Scratch;

#[test]
fn stored_traces_of_format_1_still_give_their_totals() {
    let totals = |name| {
        let info =
            Scratch::new().json(&format!("heapsmith info \"$REPO/traces/{name}.hst\" --json"));
        ["allocations", "reallocations", "frees", "peak_live_bytes"]
            .map(|field| info[field].as_u64().unwrap())
    };
    assert_eq!(totals("sqlite"), [69266, 813, 69250, 324944]);
    assert_eq!(totals("redis"), [101231, 1942, 71370, 2824913]);
}

#[test]
fn a_stored_trace_of_format_2_still_has_every_call_stack_and_mapping() {
    let scratch = Scratch::new();
    let info = scratch.json("heapsmith info \"$REPO/traces/cpython.hst\" --json");
    let totals = ["allocations", "reallocations", "frees", "peak_live_bytes", "peak_mapped_bytes"];
    assert_eq!(totals.map(|field| &info[field]), [7744, 43, 7721, 5_652_449, 8_404_992]);
    let digest = scratch.run("heapsmith export \"$REPO/traces/cpython.hst\" | sha256sum");
    assert!(digest.starts_with("cefad5817cc23837574c327c230cc8b2"), "{digest}");
}

#[test]
fn a_stored_trace_of_format_3_still_has_its_times_and_the_ends_of_its_threads() {
    let scratch = Scratch::new();
    let info = scratch.json("heapsmith info \"$REPO/traces/threads.hst\" --json");
    let totals = ["allocations", "thread_ends", "duration_microseconds", "parent_id"];
    assert_eq!(totals.map(|field| &info[field]), [5826, 3, 632_391, 1846]);
    let digest = scratch.run("heapsmith export \"$REPO/traces/threads.hst\" | sha256sum");
    assert!(digest.starts_with("6a1c3f13453100ab159d7d9c8424788b"), "{digest}");
}

#[test]
fn a_stored_trace_with_accesses_gives_the_same_misses_on_a_stored_machine() {
    let scratch = Scratch::new();
    let output = scratch.json("heapsmith compare \"$REPO/traces/lua.hst\" --allocators tlsf --json --machine \"$REPO/cli/tests/machines/format-1.toml\"");
    let result = &output["results"][0];
    assert_eq!(
        ["accesses", "l1d_misses", "walk_references"].map(|figure| &result[figure]),
        [432343, 14290, 7696]
    );
    assert_eq!(result["memory_traffic"][1]["tier"], "nvm");
}
