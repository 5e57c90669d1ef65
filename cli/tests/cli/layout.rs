//! Groups, on programs that are written to need them.

use serde_json::Value;

use crate::support::Scratch;
use crate::traces::number;

const PRELOAD: &str = "LD_PRELOAD=$PWD/made/libheapsmith_alloc.so";

/// `program`, with `trace.hst` and `other.hst` from two inputs.
fn mixed(tracer: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.build_for(tracer, "mixed.cpp", "");
    scratch.run(&format!(
        "heapsmith record --tracer {tracer} ./program 6000
         heapsmith record --tracer {tracer} -o other.hst ./program 9000"
    ));
    scratch
}

fn percent_beside(scratch: &Scratch, script: &str) -> u32 {
    scratch.run(&format!("{script} 20000")).trim().parse().unwrap()
}

fn compared<const COUNT: usize>(scratch: &Scratch, arguments: &str) -> [Value; COUNT] {
    let mut found = scratch.json(&format!("heapsmith compare --no-timing --json {arguments}"));
    serde_json::from_value::<Vec<Value>>(found["results"].take()).unwrap().try_into().unwrap()
}

#[test]
fn return_addresses_group_the_traced_binary_and_no_other() {
    let scratch = mixed("dynamorio");
    let printed = scratch.run("heapsmith synth trace.hst --no-timing --groups -o made");
    for part in ["Groups (simulated", " L1d misses", " dTLB misses", "< counted", "(mixed.cpp:"] {
        assert!(printed.contains(part), "{part}: {printed}");
    }
    for wrapper in ["", "", "setarch -R"] {
        assert!(percent_beside(&scratch, &format!("{PRELOAD} {wrapper} ./program")) > 90);
    }
    scratch.run(
        "heapsmith synth made/design.toml -o again; diff made/heapsmith_alloc.c again
         heapsmith check made/design.toml other.hst --time-tolerance 1000 --memory-tolerance 1000
         heapsmith synth trace.hst --no-timing -o plain",
    );
    let [grouped, plain, halo] =
        compared(&scratch, "other.hst --allocators design:made,design:plain,halo:train=trace.hst")
            .map(|result| number(&result["l1d_misses"]));
    assert!(2 * grouped < plain && 2 * halo < plain, "{grouped} {plain} {halo}");

    // Only the build id differs, so every address would still match.
    scratch.build_for("dynamorio", "mixed.cpp", &format!("-Wl,--build-id=0x{}", "ab".repeat(20)));
    assert!(percent_beside(&scratch, &format!("{PRELOAD} ./program")) < 5);
    let found = scratch.json(
        "heapsmith record -o rebuilt.hst ./program 6000 >/dev/null
         heapsmith check made/design.toml rebuilt.hst --json || true",
    );
    assert!(found["stale"] == true && number(&found["idle_groups"]) > 0, "{found}");

    let edited = |edit: &str| {
        format!("sed -E '{edit}' made/design.toml >edited.toml; heapsmith synth edited.toml -o no")
    };
    scratch.refuses(&edited("s/unwind = \"rsp /&1/"), "would read outside the stack");
    scratch.refuses(&edited("s/offset = /&1/"), "would read outside the stack");
    scratch.refuses(&edited("s/^program = \"/&0/"), "would read outside the stack");
    scratch.refuses(&edited("s/^program = /other = /"), "among the design's `modules`");
    scratch.refuses(&edited("s/\\{ bytes = 16,/{ bytes = 17,/"), "no such class");
    scratch.refuses("heapsmith synth made/design.toml --target unikraft -o no", "only --target");
}

#[test]
fn a_sampled_trace_gives_no_saving_in_tlb_misses_or_cycles() {
    let scratch = Scratch::new();
    scratch.build_for("dynamorio", "mixed.cpp", "");
    let printed = scratch.run(
        "heapsmith record --accesses all ./program 500
         heapsmith export trace.hst | sed '0,/^read/s//skip 1000\\nread/' | heapsmith import - -o trace.hst
         heapsmith synth trace.hst --target freestanding --no-groups --pool 'new_node*' -o made
         cat made/design.toml",
    );
    assert!(
        printed.contains("In all: L1d misses") && printed.contains("l1d_misses = "),
        "{printed}"
    );
    assert!(["dTLB", "dtlb", "cycles"].iter().all(|word| !printed.contains(word)), "{printed}");
}

#[test]
fn marks_survive_a_rebuild() {
    let scratch = mixed("llvm");
    let printed =
        scratch.run("heapsmith synth trace.hst --held-out other.hst --no-timing --groups -o made");
    assert!(printed.contains("heapsmith cc --marks /"), "{printed}");
    let build = "heapsmith c++ --marks made/heapsmith_marks.txt -pthread \
                 \"$REPO/cli/tests/programs/mixed.cpp\" -o marked";
    for (flags, preload) in [("-O0", PRELOAD), ("-O2 -g", PRELOAD), ("-O2 alloc.o", "")] {
        let script = format!("cc -O2 -c made/heapsmith_alloc.c -o alloc.o; {build} {flags}");
        assert!(percent_beside(&scratch, &format!("{script}; {preload} ./marked")) > 90, "{flags}");
    }
    assert!(percent_beside(&scratch, &format!("{build}; ./marked")) < 5);
    assert!(percent_beside(&scratch, &format!("{PRELOAD} ./program")) < 5);
    let saved = "sed -i 's/$/\\r\\n/; 1s/^/\\xef\\xbb\\xbf/' made/heapsmith_marks.txt";
    assert!(percent_beside(&scratch, &format!("{saved}; {build}; {PRELOAD} ./marked")) > 90);
    scratch.refuses("heapsmith cc --marks missing.txt -c any.c", "missing.txt");
}

#[test]
fn marks_hold_through_templates_and_inlining() {
    let scratch = Scratch::new();
    let counters = scratch.run(
        "source=$REPO/cli/tests/programs/shared_lines.cpp
         c++ -g -O1 \"$source\"; heapsmith record ./a.out
         heapsmith synth trace.hst --no-timing --contexts marks --pool 'first_*' --pool 'second_*' -o made >&2
         cc -c -DHEAPSMITH_STATISTICS made/heapsmith_alloc.c
         heapsmith c++ --marks made/heapsmith_marks.txt -O1 \"$source\" heapsmith_alloc.o; ./a.out 2>&1",
    );
    let grouped = counters.lines().find(|line| line.contains("grouped"));
    assert!(grouped.is_some_and(|line| line.split(' ').any(|word| word == "6000")), "{counters}");
}

#[test]
fn fast_memory_goes_to_what_is_used_most() {
    let scratch = mixed("llvm");
    scratch.run("heapsmith synth trace.hst --target freestanding --dram 300KiB -o made");
    let [ours, ucat] = compared(
        &scratch,
        "other.hst --machine tiered --allocators design:made --allocators ucat:dram=1,nvm=3",
    )
    .map(|result| number(&result["memory_traffic"][1]["heap_accesses"]));
    assert!(ours > 0 && 2 * ours < ucat, "{ours} {ucat}");
    scratch.refuses("heapsmith synth trace.hst --dram 1MiB -o no", "--target freestanding");
}

#[test]
fn long_lived_objects_no_longer_hold_spans_of_others() {
    let scratch = Scratch::new();
    scratch.compile("survivors.c", "program", "-g -O1");
    let printed = scratch.run(
        "heapsmith record ./program
         heapsmith synth trace.hst --no-timing --no-groups -o plain
         heapsmith synth trace.hst --no-timing -o made",
    );
    assert!(printed.contains("- long-lived: saves "), "{printed}");
    let [grouped, plain] = compared(&scratch, "trace.hst --allocators design:made,design:plain")
        .map(|result| number(&result["peak_footprint_bytes"]));
    assert!(grouped + (4 << 20) < plain, "{grouped} {plain}");
}

#[test]
fn the_survivors_of_bursts_no_longer_hold_their_memory() {
    let scratch = Scratch::new();
    scratch.compile("bursts.c", "program", "-g -O1");
    scratch.run(
        "heapsmith record ./program 60000; heapsmith synth trace.hst --no-timing -o made
         heapsmith check made/design.toml trace.hst",
    );
    let [ours, glibc] = [PRELOAD, ""].map(|preload| {
        scratch.run(&format!("{preload} ./program 600000")).trim().parse::<u64>().unwrap()
    });
    assert!(5 * ours < glibc, "{ours} and {glibc} KiB");
}

#[test]
fn a_component_gets_a_pool_of_its_own() {
    let scratch = Scratch::new();
    scratch.compile("mixed.cpp", "program", "-g -O2");
    let printed = scratch.run(
        "heapsmith record ./program 2000
         heapsmith synth trace.hst --no-timing --pool 'new_record*' -o made",
    );
    assert!(printed.contains("The pool for new_record* takes 100"), "{printed}");
    assert!(percent_beside(&scratch, &format!("{PRELOAD} ./program")) > 90);
    scratch.refuses("heapsmith synth trace.hst --no-timing --pool nowhere -o no", "nowhere");
    scratch.refuses("heapsmith compare trace.hst --allocators halo", "--accesses");
}

#[test]
fn where_nothing_pays_the_output_is_the_plain_design() {
    let scratch = Scratch::new();
    scratch.build_for("llvm", "touches.c", "");
    // With accesses, `--no-groups` could choose another kind of design.
    let printed = scratch.run(
        "heapsmith record --tracer llvm ./program
         heapsmith synth trace.hst --no-timing --groups -o made
         heapsmith export trace.hst | grep -Ev '^(read|write) ' | heapsmith import - -o calls.hst
         heapsmith synth calls.hst --no-timing --no-groups -o plain
         diff made/heapsmith_alloc.c plain; diff made/design.toml plain",
    );
    assert!(printed.contains("No group pays"), "{printed}");
}
