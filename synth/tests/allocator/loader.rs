//! The allocator for Unikraft's ELF loader, on a Linux that is made to answer like it.

use std::process::Command;

use heapsmith_synth::Target;

use crate::tools::{
    LINKED, STRICT, arbitrary, build, generated_for, run, run_sanitized, shadow_flags, source_of,
    trained,
};

#[test]
fn it_takes_spare_ram_early_and_holds_none_when_that_is_short() {
    let mut design = trained();
    (design.populated_kib, design.retained_kib, design.decay_ms) = (2048, 8192, 3_600_000);
    let (folder, double) = (generated_for(Target::ElfLoader, &design), source_of("loader_double"));
    let flags = [&[&*double][..], &LINKED].concat();
    for name in ["loader", "contract"] {
        run(&mut Command::new(build(&folder, name, &flags)));
    }
    for compiler in ["clang", "aarch64-linux-gnu-gcc"] {
        let arguments = ["-Wpedantic", "-O0", "-c", "heapsmith_alloc.c"];
        run(Command::new(compiler).args(STRICT).args(arguments).current_dir(&folder));
    }
}

#[test]
fn random_calls_match_a_shadow_heap_as_ram_comes_and_goes() {
    for seed in [1, 3] {
        let mut design = arbitrary(seed);
        design.populated_kib = 2048;
        let (folder, double) =
            (generated_for(Target::ElfLoader, &design), source_of("loader_double"));
        let own = vec!["-DHEAPSMITH_NO_OVERRIDE", &double];
        let flags = [shadow_flags(&design, "-fsanitize=undefined"), own].concat();
        run_sanitized(&build(&folder, "shadow", &flags), &[seed.to_string(), "8000".into()]);
    }
}

#[test]
fn the_heap_keeps_away_from_a_unikernels_own_addresses() {
    let folder = generated_for(Target::Linux, &trained());
    run(&mut Command::new(build(&folder, "low_addresses", &LINKED)));
}
