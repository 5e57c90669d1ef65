//! The freestanding allocator, run in a process.

use std::process::Command;

use heapsmith_synth::{Design, Target};
use tempfile::TempDir;

use crate::tools::{
    STRICT, arbitrary, build, build_with, generated_for, run, run_sanitized, shadow_flags,
    source_of, trained,
};

const SOURCE: &str = "heapsmith_alloc.c";
const CHECKED: &str = "-fsanitize=address,undefined";
const TIMES: [&str; 2] = ["-UHEAPSMITH_BOUNDED_TIME", "-DHEAPSMITH_BOUNDED_TIME"];

fn generated(design: &Design) -> TempDir {
    generated_for(Target::Freestanding, design)
}

#[test]
fn it_builds_for_a_kernel_and_needs_only_three_functions() {
    let compilers = [
        "gcc -fno-pic -mno-red-zone -mcmodel=kernel",
        "clang -fno-pic -mno-red-zone -mcmodel=kernel",
        "aarch64-linux-gnu-gcc",
        "clang --target=aarch64-none-elf",
    ];
    for (design, time) in [trained(), arbitrary(2)].iter().zip(TIMES) {
        let folder = generated(design);
        let pages = if time == TIMES[0] { "" } else { "-DHEAPSMITH_PAGES" };
        std::fs::remove_file(folder.path().join("heapsmith_alloc.h")).unwrap();
        for compiler in compilers {
            let script = format!(
                "{compiler} {} {time} {pages} -Wpedantic -ffreestanding -fno-stack-protector -mgeneral-regs-only \
                     -nostdinc -isystem \"$({compiler} -print-file-name=include)\" -c {SOURCE} -o out.o
                 readelf -sW out.o",
                STRICT.join(" ")
            );
            let symbols = run(Command::new("bash")
                .args(["-eo", "pipefail", "-c", &script])
                .current_dir(&folder));
            assert!(symbols.contains("heapsmith_malloc") && !symbols.contains(" TLS "));
            for needed in symbols.lines().filter_map(|line| Some(line.split_once(" UND")?.1.trim()))
            {
                assert!(
                    ["", "memcpy", "memmove", "memset"].contains(&needed),
                    "{compiler}: {needed}"
                );
            }
        }
    }
}

#[test]
fn every_function_keeps_its_contract() {
    let folder = generated(&trained());
    for time in TIMES {
        run(&mut Command::new(build(&folder, "freestanding_contract", &[SOURCE, time])));
    }
    run(&mut Command::new(build(&generated(&arbitrary(0)), "freestanding_contract", &[SOURCE])));
}

#[test]
fn a_handler_that_allocates_during_a_call_is_caught() {
    let folder = generated(&trained());
    let printed = run(&mut Command::new(build(&folder, "freestanding_interrupts", &[SOURCE])));
    assert_eq!(printed, "safe between calls; called during another call");
}

#[test]
fn pages_are_freed_piecemeal_and_used_again() {
    for hardened in [false, true] {
        let mut design = trained();
        design.hardened = hardened;
        let folder = generated(&design);
        let flags =
            [SOURCE, "-DHEAPSMITH_PAGES", "-DHEAPSMITH_CHECKER", TIMES[usize::from(hardened)]];
        let program = build(&folder, "freestanding_pages", &flags);
        run(&mut Command::new(&program));
        let complaint = if hardened { "double or invalid free of pages" } else { "" };
        assert_eq!(run(Command::new(&program).arg("twice")), complaint);
    }
}

fn shadow(design: &Design, sanitizer: &str, time: &str, seed: u64) {
    let (folder, host) = (generated(design), source_of("freestanding_host"));
    let flags =
        [shadow_flags(design, sanitizer), vec![&host, "-DHEAPSMITH_LOCK_HOOKS", time]].concat();
    run_sanitized(&build(&folder, "shadow", &flags), &[seed.to_string(), "6000".into()]);
}

#[test]
fn random_calls_match_a_shadow_heap_under_any_design() {
    shadow(&trained(), CHECKED, TIMES[0], 99);
    for seed in 0..4 {
        shadow(&arbitrary(seed), CHECKED, TIMES[usize::from(seed == 3)], seed);
    }
}

#[test]
fn the_lock_hooks_leave_no_data_race() {
    shadow(&trained(), "-fsanitize=thread", TIMES[0], 1);
}

#[test]
fn a_cache_for_each_core_spares_the_lock_and_is_safe_on_the_wrong_core() {
    let cores = "-DHEAPSMITH_CORES=3";
    let flags = [SOURCE, "-DHEAPSMITH_LOCK_HOOKS", cores];
    run(&mut Command::new(build(&generated(&trained()), "freestanding_cores", &flags)));
    shadow(&trained(), "-fsanitize=thread", cores, 1);
    shadow(&arbitrary(3), CHECKED, cores, 3);
}

#[test]
fn it_runs_on_aarch64() {
    let (folder, host) = (generated(&trained()), source_of("freestanding_host"));
    let flags = [SOURCE, &host, "-DHEAPSMITH_LOCK_HOOKS", "-static"];
    let program = build_with("aarch64-linux-gnu-gcc", &folder, "shadow", &flags);
    run(Command::new("timeout").args(["120", "qemu-aarch64"]).arg(program).args(["1", "5000"]));
}
