//! The Linux allocator with threads, and over time.

use std::process::Command;

use heapsmith_synth::{Design, Target};

use crate::tools::{
    LINKED, arbitrary, build, build_with, generated_for, run, run_sanitized, trained,
};

/// Its large blocks lie many to a span.
fn quick_to_decay() -> Design {
    let mut design = trained();
    (design.decay_ms, design.retained_kib, design.huge_below_kib) = (20, 2048, 0);
    let large = design.classes.iter_mut().find(|class| class.bytes == 4368);
    large.expect("it was trained on that size").span_kib = 256;
    design
}

#[test]
fn memory_passes_between_threads_and_decays() {
    let folder = generated_for(Target::Linux, &quick_to_decay());
    for variant in ["-UALIGNED_TLS", "-DALIGNED_TLS"] {
        run(&mut Command::new(build(&folder, "threads", &[&[variant][..], &LINKED].concat())));
    }
}

#[test]
fn the_contract_holds_in_seeded_interleavings() {
    for mut design in [quick_to_decay(), arbitrary(2)] {
        design.sweeper = false;
        let folder = generated_for(Target::Linux, &design);
        run(Command::new(build(&folder, "interleaved", &["-O1", "-DHEAPSMITH_CHECKER"])).arg("15"));
    }
}

#[test]
fn thinning_harms_no_block() {
    let flags = ["-O1", "heapsmith_alloc.c", "-DHEAPSMITH_NO_OVERRIDE", "-DHEAPSMITH_CHECKER"];
    for seed in [1, 2, 4] {
        let folder = generated_for(Target::Linux, &arbitrary(seed));
        run(&mut Command::new(build(&folder, "thinned", &flags)));
    }
}

#[test]
fn sparse_spans_drain_as_their_survivors_are_replaced() {
    let flags = ["-O1", "heapsmith_alloc.c", "-DHEAPSMITH_NO_OVERRIDE", "-DHEAPSMITH_CHECKER"];
    for newest_span_first in [false, true] {
        let mut design = quick_to_decay();
        design.newest_span_first = newest_span_first;
        run(&mut Command::new(build(&generated_for(Target::Linux, &design), "draining", &flags)));
    }
    let folder = generated_for(Target::Linux, &quick_to_decay());
    let flags = [&flags[..], &["-fsanitize=thread"]].concat();
    run_sanitized(&build_with("gcc", &folder, "draining", &flags), &[]);
}

/// Emulation shows that the code runs there. The memory orders are ThreadSanitizer's to check.
#[test]
fn random_calls_match_a_shadow_heap_on_aarch64() {
    let folder = generated_for(Target::Linux, &quick_to_decay());
    let flags = ["-static", "heapsmith_alloc.c", "-DHEAPSMITH_CHECKER"];
    let program = build_with("aarch64-linux-gnu-gcc", &folder, "shadow", &flags);
    run(Command::new("qemu-aarch64").arg(program).args(["1", "2000"]));
}
