//! The search for a design, and the check that it still suits.

use std::path::Path;

use heapsmith_synth::Design;
use heapsmith_trace::Trace;

use crate::support::{Scratch, in_repository, text};

const REDIS: &str = "\"$REPO/traces/redis.hst\"";

fn footprints(scratch: &Scratch, trace: &str, folders: &[&str]) -> Vec<u64> {
    let libraries: Vec<String> =
        folders.iter().map(|folder| format!("lib:{folder}/libheapsmith_alloc.so")).collect();
    let found = scratch.json(&format!(
        "heapsmith compare {trace} --placement-only --json --allocators {}",
        libraries.join(",")
    ));
    found["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(|result| result["peak_footprint_bytes"].as_u64().unwrap())
        .collect()
}

#[test]
fn a_timed_choice_can_be_made_again_on_any_number_of_cores() {
    let scratch = Scratch::new();
    let printed =
        scratch.run(&format!("heapsmith synth {REDIS} --seed 5 --peers glibc,mimalloc -o timed"));
    for part in [
        "Measured in replay",
        "\n  glibc ",
        "\n  mimalloc ",
        " yes\n",
        "Why this design",
        "last quarter",
    ] {
        assert!(printed.contains(part), "{part}: {printed}");
    }
    let chosen = printed.split_once(" (chosen)").unwrap().0.rsplit(' ').next().unwrap();
    let again = scratch.run(&format!(
        "RAYON_NUM_THREADS=1 heapsmith synth {REDIS} --seed 5 --finalist {chosen} -o again
         cmp timed/heapsmith_alloc.c again/heapsmith_alloc.c"
    ));
    assert!(again.contains("Estimated, not measured"), "{again}");
    scratch.refuses(&format!("heapsmith synth {REDIS} --peers tlsf -o none"), "tlsf is a model");
    scratch.refuses("heapsmith synth timed/design.toml --seed 1 -o none", "option of the search");
    scratch.run("heapsmith synth timed/design.toml --harden -o hard; grep 'hardened = true' hard/design.toml");
}

#[test]
fn a_limit_is_kept_to_or_nothing_is_written() {
    let scratch = Scratch::new();
    scratch.fill_trace("fill.hst", 100_000, 24);
    let synth = |options: &str| format!("heapsmith synth fill.hst --no-timing {options}");
    scratch.run(
        &[
            synth("--goal speed -o fast"),
            synth("--max-heap 3500KiB -o kept"),
            synth("--alignment 8 -o tight"),
        ]
        .join("\n"),
    );
    let [fast, kept, tight] = footprints(&scratch, "fill.hst", &["fast", "kept", "tight"])[..]
    else {
        panic!()
    };
    assert!(tight < 2800 << 10 && kept <= 3500 << 10 && fast >= 3_200_000, "{fast} {kept} {tight}");
    scratch.fill_trace("more.hst", 120_000, 24);
    assert_eq!(
        scratch.json("heapsmith check kept/design.toml more.hst --json || true")["over_limit"],
        true
    );
    scratch
        .run("heapsmith check fast/design.toml fill.hst --time-tolerance 0 --memory-tolerance 0");
    scratch.refuses(&synth("--max-heap 3MB -o none"), "over the --max-heap");
    scratch.refuses(&synth("--max-heap 3MB --target freestanding -o none"), "over the --max-heap");
    assert!(!scratch.path("none").exists());
}

#[test]
fn a_freestanding_design_is_searched_for_and_checked_on_its_own_code() {
    let scratch = Scratch::new();
    let synth = |options: &str, name: &str| {
        scratch.run(&format!(
            "heapsmith synth \"$REPO/traces/redis.hst\" --target unikraft {options} -o {name}"
        ));
        let found = scratch
            .json(&format!("heapsmith check {name}/design.toml \"$REPO/traces/redis.hst\" --json"));
        ["estimated_peak_bytes", "estimated_ns_per_call"]
            .map(|field| found[field].as_f64().unwrap())
    };
    let (fast, small) = (synth("--goal speed", "fast"), synth("--goal memory", "small"));
    assert!(small[0] < fast[0] && fast[1] < small[1], "{fast:?} {small:?}");
    let limit = small[0].midpoint(fast[0]);
    let kept =
        synth(&format!("--max-heap {limit:.0} --held-out \"$REPO/traces/redis.hst\""), "kept");
    assert!(kept[0] <= limit && kept[1] < small[1], "{kept:?} {small:?}");

    let code_bytes = |name: &str| -> u32 {
        let sizes = scratch.run(&format!(
            "gcc -O2 -fno-asynchronous-unwind-tables -c {name}/heapsmith_alloc.c -o code.o; size code.o"
        ));
        sizes.split_whitespace().find_map(|word| word.parse().ok()).unwrap()
    };
    assert!(code_bytes("small") < code_bytes("fast") * 4 / 5);

    // The estimate is of the heap that the generated code itself needs.
    let printed = scratch.run(
        "heapsmith synth small/design.toml \"$REPO/traces/redis.hst\" --target unikraft -o small",
    );
    assert!(
        printed.contains(&format!("took {:.2}", bytesize::ByteSize(small[0] as u64))),
        "{small:?} {printed}"
    );
    scratch.refuses(
        "heapsmith synth \"$REPO/traces/redis.hst\" --target unikraft --peers glibc -o none",
        "only --target linux",
    );
}

#[test]
fn a_design_goes_stale_when_the_program_changes() {
    let scratch = Scratch::new();
    scratch.fill_trace("old.hst", 20_000, 1024);
    scratch.fill_trace("similar.hst", 22_000, 1024);
    scratch.fill_trace("new.hst", 20_000, 272);
    scratch.run("heapsmith synth old.hst --held-out similar.hst --no-timing -o .");
    assert_eq!(scratch.json("heapsmith check design.toml similar.hst --json")["stale"], false);

    scratch.run(
        "sed -i '/^classes/,$d; /^huge_below/d' design.toml
         echo 'classes = [{ from = 1, bytes = 320, first_span_kib = 1, span_kib = 6, cached_blocks = 64 }]' >>design.toml",
    );
    let output = scratch.output("heapsmith check design.toml new.hst --json");
    let found: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(
        output.status.code() == Some(3) && text(&output.stderr).contains("has gone stale"),
        "{found}"
    );
    assert!((1.12..1.22).contains(&found["memory_ratio"].as_f64().unwrap()), "{found}");
    scratch.refuses("heapsmith check new.hst design.toml", "give the design first");
    scratch.refuses("heapsmith synth design.toml --harden -o .", "would rewrite design.toml");
    scratch.run("heapsmith check design.toml new.hst --memory-tolerance 30 --time-tolerance 1000");
}

#[test]
fn the_estimator_gives_threads_arenas() {
    let scratch = Scratch::new();
    scratch.run(
        "heapsmith generate fill --threads 1 --count 3200 --size 16 -o one.hst
         heapsmith generate fill --threads 32 --count 100 --size 16 -o many.hst
         heapsmith synth many.hst --goal speed --no-timing -o .
         sed -i 's/^huge_pages = .*/huge_pages = true/' design.toml",
    );
    let [one, many] = ["one", "many"].map(|trace| {
        let found =
            scratch.json(&format!("heapsmith check design.toml {trace}.hst --json || true"));
        found["estimated_peak_bytes"].as_u64().unwrap()
    });
    // They get at least three more arenas, each of which takes a few pages, and no huge one.
    assert!((3 * 8192..2 << 20).contains(&(many - one)), "{one} {many}");
}

#[test]
fn new_is_aligned_to_16_when_malloc_is_not() {
    let scratch = Scratch::new();
    scratch.fill_trace("fill.hst", 10_000, 24);
    scratch.run(
        "heapsmith synth fill.hst --alignment 8 --no-timing -o .
         cat >app.cpp <<END
#include <cstdlib>
#include <new>
int main() {
    unsigned long from_malloc = 0, from_new = 0;
    for (int count = 0; count < 100; count++) {
        from_malloc |= (unsigned long)malloc(24);
        from_new |= (unsigned long)operator new(24) | (unsigned long)operator new(24, std::nothrow);
    }
    return from_malloc % 16 != 8 || from_new % 16;
}
END
         c++ app.cpp -o app; LD_PRELOAD=$PWD/libheapsmith_alloc.so ./app",
    );
}

/// As `check` decides it, but without the search that takes most of its time.
fn is_foreign(design: &Path, trace: &Path) -> bool {
    Design::load(design).unwrap().is_foreign_to(&Trace::open(trace).unwrap()).unwrap()
}

#[test]
fn a_design_knows_its_program_after_a_rebuild_and_from_a_namesake() {
    let scratch = Scratch::new();
    scratch.run(
        r#"cat >shop.c <<END
#include <stdlib.h>
#define STEP __attribute__((noinline)) static void
STEP add_line(int size) { free(malloc(size)); }
STEP add_order(int size) { add_line(size); free(malloc(size + 200)); }
STEP add_day(int size) { add_order(size); free(malloc(size + 400)); }
int main(int count, char **words) { for (count = 0; count < 300; count++) add_day(atoi(words[1])); }
END
           sed 's/add_/draw_/g' shop.c >game.c; mkdir moved other
           cc -fno-builtin shop.c -o app; cc -fno-builtin -O2 -g shop.c -o moved/renamed
           cc -fno-builtin game.c -o other/app; cc -fno-builtin -O1 -s shop.c -o stripped
           heapsmith record -o training.hst ./app 24; heapsmith record -o renamed.hst moved/renamed 90
           heapsmith record -o namesake.hst other/app 90; heapsmith record -o stripped.hst ./stripped 24
           heapsmith synth training.hst --target freestanding -o ."#,
    );
    let found = ["renamed.hst", "stripped.hst", "namesake.hst"]
        .map(|trace| is_foreign(&scratch.path("design.toml"), &scratch.path(trace)));
    assert_eq!(found, [false, false, true]);

    // The tolerances leave no other way to fail.
    let output = scratch.output(
        "heapsmith check design.toml renamed.hst namesake.hst --json --time-tolerance 10000 --memory-tolerance 10000",
    );
    let message = text(&output.stderr);
    assert!(output.status.code() == Some(3) && message.contains("another program"), "{message}");
    assert!(text(&output.stdout).contains("\"foreign_traces\": 1"));
}

#[test]
fn a_design_tells_another_program_without_stacks_and_without_a_record() {
    let scratch = Scratch::new();
    scratch.run(
        r#"cp "$(command -v sqlite3)" renamed
           "$REPO/examples/sqlite/workload.sh" 100 7 20 | heapsmith record -o same.hst ./renamed :memory:
           heapsmith synth "$REPO/traces/sqlite.hst" --target freestanding -o ."#,
    );
    // The example's design is for SQLite too, and lists no program.
    for design in [scratch.path("design.toml"), in_repository("examples/builds/c/design.toml")] {
        let traces = ["traces/redis.hst", "traces/cpython.hst"].map(in_repository);
        assert!(traces.iter().all(|trace| is_foreign(&design, trace)), "{design:?}");
        assert!(!is_foreign(&design, &scratch.path("same.hst")), "{design:?}");
    }
}

#[test]
fn stray_calls_yield_no_design_and_no_pass() {
    let scratch = Scratch::new();
    scratch.fill_trace("stray.hst", 499, 2000);
    scratch.fill_trace("enough.hst", 500, 24);
    scratch.fill_trace("buffers.hst", 2, 1 << 20);
    scratch.run("heapsmith synth enough.hst buffers.hst --target freestanding -o .");
    for command in [
        "synth stray.hst -o none",
        "synth enough.hst stray.hst --target unikraft -o none",
        "synth design.toml stray.hst --target freestanding -o none",
        "check design.toml stray.hst",
    ] {
        scratch
            .refuses(&format!("heapsmith {command}"), "stray.hst does not show a program's heap");
    }
    let output = scratch.output("heapsmith tune -o none true");
    assert!(text(&output.stderr).contains("does not show a program's heap"), "{output:?}");

    scratch.run(
        "heapsmith export enough.hst | sed '/^unknown_blocks/i map 0 0 2097152 0' >text
         heapsmith import text -o bypassed.hst",
    );
    scratch.refuses("heapsmith synth bypassed.hst -o none", "an allocator of its own");
    assert!(!scratch.path("none").exists());
}

#[test]
fn large_blocks_are_paged_by_how_much_of_them_was_written() {
    let scratch = Scratch::new();
    scratch.compile("large_blocks.c", "program", "");
    let design = scratch.run(
        "heapsmith record ./program; heapsmith export trace.hst | heapsmith import - -o again.hst
         heapsmith synth again.hst --no-timing -o made >&2; cat made/design.toml",
    );
    for line in ["dense_kib = [4096, 8192, 16384]", "sparse_kib = [32768, 65536, 131072]"] {
        assert!(design.contains(line), "{design}");
    }
}
