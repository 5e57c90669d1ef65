//! The allocator for Linux.

use std::process::Command;

use heapsmith_synth::{Choice, Design, Goal, Target};
use tempfile::TempDir;

use crate::support;
use crate::tools::{
    LINKED, STRICT, arbitrary, build, build_with, generated_for, in_birth_order, run,
    run_sanitized, shadow_flags, trained,
};

fn generated(design: &Design) -> TempDir {
    generated_for(Target::Linux, design)
}

fn linked(folder: &TempDir, name: &str) -> Command {
    Command::new(build(folder, name, &LINKED))
}

#[test]
fn the_one_file_compiles_alone_without_warnings() {
    for design in [trained(), arbitrary(0), arbitrary(1)] {
        let folder = generated(&design);
        run(Command::new("c++")
            .args(["-x", "c++", "-fsyntax-only", "heapsmith_alloc.h"])
            .current_dir(&folder));
        std::fs::remove_file(folder.path().join("heapsmith_alloc.h")).unwrap();
        for compiler in ["gcc", "clang"] {
            run(Command::new(compiler)
                .args(STRICT)
                .args(["-Wpedantic", "-fPIC", "-c", "heapsmith_alloc.c"])
                .current_dir(&folder));
        }
    }
}

#[test]
fn the_generated_files_name_no_file_that_the_reader_lacks() {
    for target in [Target::Linux, Target::Freestanding, Target::Unikraft, Target::ElfLoader] {
        let (folder, mut named) = (generated_for(target, &arbitrary(1)), 0);
        for file in ["heapsmith_alloc.c", "heapsmith_alloc.h"] {
            let text = std::fs::read_to_string(folder.path().join(file)).unwrap();
            let words =
                text.split(|letter: char| letter.is_whitespace() || "\"`,;()".contains(letter));
            for word in words.map(|word| word.trim_end_matches('.')) {
                if [".c", ".h", ".rs", ".md", ".toml"].iter().any(|end| word.ends_with(end)) {
                    assert!(
                        folder.path().join(word).exists(),
                        "{file} for {target:?} names {word}"
                    );
                    named += 1;
                }
            }
        }
        assert!(named > 0);
    }
}

#[test]
fn the_lower_layers_hold_their_invariants_alone() {
    let folder = tempfile::tempdir().unwrap();
    let includes = ["c", "c/linux", "c/linux/memory", "tests/c"]
        .map(|path| format!("-I{}/{path}", env!("CARGO_MANIFEST_DIR")));
    let mut flags = vec!["-fsanitize=address,undefined", "-fno-sanitize-recover=all"];
    flags.extend(includes.iter().map(String::as_str));
    for name in ["heap_alone", "spans_alone"] {
        run_sanitized(&build(&folder, name, &flags), &[]);
    }
}

fn shadow(design: &Design, sanitizer: &str, seed: u64, steps: u32) {
    let folder = generated(design);
    let flags = [shadow_flags(design, sanitizer), vec!["-DHEAPSMITH_NO_OVERRIDE"]].concat();
    run_sanitized(&build(&folder, "shadow", &flags), &[seed.to_string(), steps.to_string()]);
}

#[test]
fn random_calls_match_a_shadow_heap_under_any_design() {
    shadow(&trained(), "-fsanitize=address,undefined", 99, 40_000);
    for seed in 0..8 {
        shadow(&arbitrary(seed), "-fsanitize=address,undefined", seed, 8000);
    }
}

#[test]
fn random_calls_have_no_data_race() {
    shadow(&in_birth_order(), "-fsanitize=thread", 1, 10_000);
    shadow(&arbitrary(2), "-fsanitize=thread", 2, 10_000);
}

#[test]
fn every_function_keeps_its_contract() {
    let mut one_class = trained();
    one_class.classes.truncate(1);
    for design in [trained(), in_birth_order(), one_class] {
        run(&mut linked(&generated(&design), "contract"));
    }
}

#[test]
fn freed_memory_is_reused_or_returned() {
    let folder = generated(&support::design_for(&[(24, 100, 100)], Goal::Balanced));
    run(&mut linked(&folder, "reuse"));
}

#[test]
fn it_replaces_malloc_in_a_static_program_with_glibc_or_musl() {
    let folder = generated(&trained());
    for compiler in ["gcc", "musl-gcc"] {
        let program = |name| build_with(compiler, &folder, name, &["-static", "heapsmith_alloc.c"]);
        run(&mut Command::new(program("contract")));
        run(&mut Command::new(program("inside_libc")));
        run(Command::new(program("shadow")).args(["1", "5000"]));
    }
}

#[test]
fn a_foreign_pointer_is_passed_on_or_left_alone() {
    let folder = generated(&trained());
    let ways: [&[&str]; 5] = [
        &["-DTO_GLIBC", "-L.", "-Wl,--no-as-needed,-rpath,$ORIGIN", "-lheapsmith_alloc"],
        &["-DTO_GLIBC", "heapsmith_alloc.c"],
        &["-DTO_HOOKS", "-L.", "-Wl,--no-as-needed,-rpath,$ORIGIN", "-lheapsmith_alloc"],
        &["-DTO_HOOKS", "-static", "heapsmith_alloc.c"],
        &["-static", "heapsmith_alloc.c"],
    ];
    for flags in ways {
        run(&mut Command::new(build(&folder, "foreign", flags)));
    }
}

#[test]
fn the_inline_functions_mix_with_the_others_and_statistics_count_both() {
    let usual = ["heapsmith_alloc.c", "-DHEAPSMITH_NO_OVERRIDE", "-DHEAPSMITH_CHECKER"];
    for (design, flag) in
        [(arbitrary(5), "-flto"), (arbitrary(1), "-flto"), (trained(), "-DHEAPSMITH_STATISTICS")]
    {
        run(&mut Command::new(build(
            &generated(&design),
            "counted",
            &[&usual[..], &[flag]].concat(),
        )));
    }
    // At link time a constant size becomes a constant list.
    let folder = generated(&trained());
    for (flag, reads_table) in [("-fno-lto", true), ("-flto", false)] {
        let program = build(&folder, "counted", &[&usual[..], &[flag]].concat());
        let code = run(Command::new("objdump").arg("--disassemble=make_node").arg(program));
        assert_eq!(
            (code.contains("%fs:"), code.contains("class_by_step")),
            (true, reads_table),
            "{code}"
        );
    }
}

#[test]
fn an_inlined_call_sees_what_the_c_library_allocated() {
    for compiler in ["gcc", "clang"] {
        let (folder, flags) = (generated(&trained()), ["heapsmith_alloc.c", "-flto", "-fbuiltin"]);
        run(Command::new(build_with(compiler, &folder, "beside_libc", &flags)).arg("x".repeat(24)));
    }
}

#[test]
fn flags_alone_inline_the_calls_of_a_constant_size() {
    let folder = generated(&trained());
    let inlining = ["-flto", "-include", "heapsmith_alloc.h", "-DHEAPSMITH_INLINE_CALLS"];
    let ways = [
        ("gcc", "inline_malloc", &["make_node"][..]),
        ("clang", "inline_malloc", &["make_node"]),
        ("c++", "inline_calls", &["make_node", "drop_node"]),
        ("clang++", "inline_calls", &["make_node", "drop_node"]),
    ];
    for (compiler, name, functions) in ways {
        let c_compiler = if compiler.starts_with("clang") { "clang" } else { "gcc" };
        let mut allocator = Command::new(c_compiler);
        allocator.args(STRICT).args(inlining).args([
            "-DHEAPSMITH_CHECKER",
            "-c",
            "heapsmith_alloc.c",
        ]);
        run(allocator.current_dir(&folder));
        let sized = Vec::from_iter(compiler.ends_with("++").then_some("-fsized-deallocation"));
        let flags = [&inlining[..], &["heapsmith_alloc.o"], &sized].concat();
        let program = build_with(compiler, &folder, name, &flags);
        run(&mut Command::new(&program));
        for function in functions {
            let code =
                run(Command::new("objdump").arg(format!("--disassemble={function}")).arg(&program));
            assert!(code.contains("%fs:") && !code.contains("class_by_step"), "{code}");
        }
    }

    std::fs::write(folder.path().join("own.cpp"), "void *operator new(size_t) { throw 1; }")
        .unwrap();
    let own =
        Command::new("c++").args(inlining).args(["-c", "own.cpp"]).current_dir(&folder).output();
    assert!(String::from_utf8_lossy(&own.unwrap().stderr).contains("redefinition"));
}

#[test]
fn blocks_lie_in_birth_order_only_in_a_design_that_asks_for_it() {
    let source =
        |folder: &TempDir| std::fs::read_to_string(folder.path().join("heapsmith_alloc.c"));
    let mut design = in_birth_order();
    (design.huge_below_kib, design.huge_from_kib) = (0, 0);
    let (ordered, plain) = (generated(&design), generated(&trained()));
    run(&mut linked(&ordered, "birth_order"));
    let has_code = [&ordered, &plain].map(|it| source(it).unwrap().contains("struct mixed_span"));
    assert_eq!(has_code, [true, false]);
}

#[test]
fn pages_follow_the_plan_with_or_without_huge_ones_and_across_a_fork() {
    let mut design = trained().with(&[Choice::HugePages]);
    (design.dense_kib, design.sparse_kib) = (vec![4 << 10], vec![16 << 10]);
    (design.direct_kib, design.decay_ms) = (2 << 10, 20);
    run(&mut linked(&generated(&design), "paging"));
}
