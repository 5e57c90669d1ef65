//! `explain`, `diff` and what `info` says of growth, on programs whose answer is known.

use serde_json::Value;

use crate::support::{Scratch, text};
use crate::traces::{number, top_site};

const PARTS: [&str; 5] =
    ["live_bytes", "rounding_bytes", "metadata_bytes", "kept_bytes", "pinned_bytes"];

fn each(list: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

/// Also returns what the program had resident without the recorder.
fn explained(mode: &str, options: &str) -> (Scratch, Value, u64) {
    let scratch = Scratch::new();
    scratch.compile("wasteful.c", "program", "-g");
    let resident =
        scratch.run(&format!("./program {mode} & heapsmith record ./program {mode} >&2; wait"));
    let found = scratch.json(&format!("heapsmith explain trace.hst --json {options}"));
    for result in each(&found["results"]) {
        assert_eq!(
            PARTS.map(|part| number(&result[part])).iter().sum::<u64>(),
            result["resident_bytes"]
        );
        let charges =
            Vec::from_iter(each(&result["sites"]).map(|site| number(&site["pinned_bytes"])));
        assert!(charges.is_sorted_by(|more, less| more >= less));
        assert_eq!(charges.iter().sum::<u64>(), result["pinned_bytes"], "{result}");
    }
    (scratch, found, resident.trim().parse().unwrap())
}

#[test]
fn random_survivors_pin_the_pages_and_only_moving_them_helps() {
    let (scratch, found, resident) =
        explained("random", "--allocators glibc,jemalloc,tlsf --report r.html");
    let share = |part: &str| number(&found[part]) as f64 / resident as f64;
    assert!(
        (0.97..1.03).contains(&share("resident_bytes")) && share("pinned_bytes") > 0.55,
        "{found}"
    );
    let site = &found["sites"][0];
    assert!(
        site["stack"][0]["function"] == "make_entry" && site["sizes"][0]["size"] == 200,
        "{site}"
    );
    assert!(site["made_blocks"] == 60_000 && (2700..3300).contains(&number(&site["live_blocks"])));
    // Its slabs span several pages, so even the empty ones stay.
    let jemalloc = &found["results"][1];
    assert!(number(&jemalloc["pinned_bytes"]) > 10 * number(&jemalloc["kept_bytes"]), "{jemalloc}");

    let kinds = Vec::from_iter(each(&found["remedies"]).map(|it| it["kind"].as_str().unwrap()));
    assert!(
        ["purge", "allocator", "generated", "pool", "move"].iter().all(|it| kinds.contains(it))
    );
    assert!(each(&found["remedies"]).all(|it| it["helps"] == (it["kind"] == "move")), "{found}");
    assert_eq!(found["advice"], "move");
    let shown = scratch.in_browser("r.html");
    assert!(
        shown["charts"] == 3 && shown["text"].as_str().unwrap().contains("Only moving them helps")
    );

    let at = |when: &str| {
        scratch.json(&format!(
            "heapsmith explain trace.hst --json --no-remedies --allocators glibc --at {when}"
        ))
    };
    let info = scratch.info();
    assert_eq!(at("PEAK")["live_bytes"], info["peak_live_bytes"]);
    assert_eq!(at("end")["live_bytes"], info["final_live_bytes"]);
    assert!(at("1,000")["at"]["call"] == 1000 && at("1000")["live_bytes"] == 200_000);
    assert_eq!(at("0")["live_bytes"], 0);
    let seconds = info["duration_seconds"].as_f64().unwrap() - 0.1;
    assert_eq!(at(&format!("{seconds:.3}s"))["live_bytes"], found["live_bytes"]);
    scratch.refuses("heapsmith explain trace.hst --at 1h", "past its end");
    scratch.refuses("heapsmith explain trace.hst --at 9999999", "there is no call 9999999");
}

#[test]
fn each_other_cause_gets_its_own_remedy() {
    let (_, kept, _) = explained("last", "--allocators glibc");
    assert!(kept["advice"] == "purge" && number(&kept["kept_bytes"]) > 12_000_000, "{kept}");
    assert!(number(&kept["purged_bytes"]) < 500_000, "{kept}");

    let (_, apart, _) = explained("apart", "--allocators glibc");
    let pool = each(&apart["remedies"]).rfind(|it| it["kind"] == "pool").unwrap();
    assert!(pool["helps"] == true && pool["stacks"][0][0]["function"] == "make_note", "{apart}");
    assert!(["generated", "pool"].contains(&apart["advice"].as_str().unwrap()), "{apart}");

    let (_, tight, _) = explained("all", "");
    assert!(tight["allocator"] == "glibc" && tight["advice"] == "nothing", "{tight}");
    assert_eq!(number(&tight["metadata_bytes"]) / 100_000, 8 * 63_000 / 100_000, "{tight}");
}

#[test]
fn the_programs_own_allocator_is_explained_and_another_may_round_less() {
    let scratch = Scratch::new();
    scratch.compile("wasteful.c", "program", "");
    scratch.run("heapsmith record env LD_PRELOAD=libjemalloc.so.2 ./program all");
    assert_eq!(
        scratch.json("heapsmith explain trace.hst --json --no-remedies")["allocator"],
        "jemalloc"
    );
    scratch.fill_trace("odd.hst", 3000, 4100);
    let found =
        scratch.json("heapsmith explain odd.hst --json --at peak --allocators jemalloc,glibc");
    assert!(found["rounding_bytes"] == 3000 * 1020 && found["advice"] == "allocator", "{found}");
    scratch.refuses("heapsmith explain odd.hst --at 1s", "no clock");
}

#[test]
fn a_leak_is_told_from_a_set_up_and_found_across_rebuilds() {
    let scratch = Scratch::new();
    scratch.compile("leaking.c", "old", "-g -O1");
    scratch.run(
        r#"(echo; echo; cat "$REPO/cli/tests/programs/leaking.c") >moved.c
           cc -O2 -fno-builtin moved.c -o same; cc -g -DLEAK=20000 moved.c -o new
           for build in old same new; do heapsmith record -o $build.hst ./$build; done"#,
    );
    let info = scratch.json("heapsmith info old.hst --json");
    let site =
        |name: &str| each(&info["sites"]).find(|it| it["stack"][0]["function"] == name).unwrap();
    assert_eq!(top_site(&info, "final_bytes"), "set_up");
    assert!(site("set_up")["growth"] == "one_time" && site("parse")["growth"].is_null(), "{info}");
    assert!(
        site("remember")["growth"] == "steady" && site("remember")["final_bytes"] == 6400,
        "{info}"
    );

    assert!(
        scratch
            .run("heapsmith diff old.hst same.hst --threshold 0")
            .contains("No site has changed")
    );
    let output = scratch.output("heapsmith diff old.hst new.hst --threshold 10% --json");
    let found: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(
        output.status.code() == Some(3) && found["growth_bytes"] == 400 * (20_000 - 16),
        "{found}"
    );
    let changed = Vec::from_iter(each(&found["sites"]).map(|site| &site["stack"][0]["function"]));
    assert!(changed[0] == "remember" && changed.iter().all(|&it| it != "set_up"), "{found}");
    scratch.run("heapsmith diff old.hst new.hst; heapsmith diff new.hst old.hst --threshold 0; heapsmith diff old.hst new.hst --threshold 8MiB");
    assert!(
        text(&scratch.output("heapsmith diff old.hst new.hst --threshold 10").stderr)
            .contains("10%")
    );
}

#[test]
fn rusts_standard_library_is_looked_through() {
    let scratch = Scratch::new();
    let source = r#"#[inline(never)] fn banner(n: usize) -> (String, Vec<u8>) { ("ab".repeat(n), [1u8, 2].repeat(n)) }
                    fn main() { for n in 999..1999 { std::hint::black_box(banner(n)); } }"#;
    std::fs::write(scratch.path("app.rs"), source).unwrap();
    for flags in ["-g", "-C symbol-mangling-version=v0"] {
        scratch.run(&format!("rustc {flags} app.rs; heapsmith record ./app"));
        let info = scratch.info();
        let busy = each(&info["sites"]).filter(|site| number(&site["calls"]) >= 1000);
        let mut functions = Vec::from_iter(busy.map(|site| &site["stack"][0]["function"]));
        functions.dedup();
        assert_eq!(functions, ["app::banner"]);
    }
}

#[test]
fn a_service_is_explained_while_it_is_still_recorded() {
    let scratch = Scratch::new();
    let source = "void leak_one(void) { malloc(100); }
                  int main(void) { while (access(\"stop\", F_OK)) leak_one(), usleep(1000); }";
    std::fs::write(scratch.path("service.c"), source).unwrap();
    scratch.run("cc -w -fno-builtin -include stdlib.h -include unistd.h service.c -o service");
    let found = scratch.json(
        "LD_PRELOAD=libjemalloc.so.2 heapsmith record ./service &
         trap 'touch stop; wait' EXIT
         until heapsmith info trace.hst 2>&1 | grep >/dev/null leak_one; do kill -0 $!; sleep 0.1; done
         heapsmith explain trace.hst --json --no-remedies --at end",
    );
    assert!(
        found["allocator"] == "jemalloc" && found["warnings"].to_string().contains("truncated"),
        "{found}"
    );
}

#[test]
fn what_the_trace_cannot_show_is_said() {
    let scratch = Scratch::new();
    scratch.compile("wasteful.c", "program", "");
    scratch.run("heapsmith record ./program random; heapsmith record --no-stacks -o bare.hst ./program random");
    let shown = scratch.run("heapsmith explain bare.hst --allocators glibc");
    assert!(shown.contains("Record with stacks") && !shown.contains("Only moving"), "{shown}");
    let shown = scratch.run("heapsmith diff trace.hst bare.hst");
    assert!(shown.contains("bare.hst has no call stacks") && !shown.contains("gone: "), "{shown}");

    let source = "int main(void) { for (int it = 0; it < 8; it++) memset(malloc(8 << 20), 1, BYTES), usleep(30000); }";
    std::fs::write(scratch.path("large.c"), source).unwrap();
    for (bytes, warning) in [(64 << 10, "had not been written"), (1, "holds less if")] {
        let shown = scratch.run(&format!(
            "cc -w -fno-builtin -include stdlib.h -include string.h -include unistd.h -DBYTES={bytes} large.c
             heapsmith record ./a.out; heapsmith explain trace.hst --at end --allocators glibc"
        ));
        assert!(shown.contains(warning), "{shown}");
    }
}
