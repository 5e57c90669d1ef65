//! The generated C, compiled and run. The programs are in `tests/c`.

mod support;

use std::path::{Path, PathBuf};
use std::process::Command;

use heapsmith_synth::{Design, Goal, LIBRARY_FILE, generate};
use rand::prelude::*;
use tempfile::TempDir;

const STRICT: [&str; 5] = ["-std=c11", "-O2", "-Wall", "-Wextra", "-Werror"];

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?}: {}\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn generated(design: &Design) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    generate(design, folder.path()).unwrap();
    folder
}

/// For a program that is nothing like those of these tests.
fn trained() -> Design {
    support::design_for(
        &[(24, 5000, 20), (200, 10, 3000), (4368, 500, 2), (48_000, 1, 5000)],
        Goal::Balanced,
    )
}

/// Any values that the rules allow, however unwise. Seed 0 gives a single class.
fn arbitrary(seed: u64) -> Design {
    let mut random = StdRng::seed_from_u64(seed);
    let (mut classes, mut covered) = (String::new(), 0);
    while covered < if seed == 0 { 1 } else { 100_000 } {
        let from = covered + 1 + 16 * random.random_range(0..2);
        let bytes: u32 = from + 15 + 16 * random.random_range(0..=covered / 40);
        let [first, span] =
            [0, 0].map(|_| ((bytes + 48).div_ceil(1024) << random.random_range(0..9)).min(256));
        let cached = [0, 1, 2, 7, 300, 65535].choose(&mut random).unwrap();
        classes += &format!(
            "{{from={from},bytes={bytes},first_span_kib={first},span_kib={span},cached_blocks={cached}}},"
        );
        covered = bytes;
    }
    let [direct, retained, scavenge] =
        [[256, 16384], [0, 4096], [0, 512]].map(|ends| ends[random.random_range(0..2)]);
    Design::from_toml(&format!(
        "format=1\ndirect_kib={direct}\nretained_kib={retained}\nscavenge_kib={scavenge}\narenas={}\nhuge_pages={}\nclasses=[{classes}]",
        1 + seed % 3,
        seed % 4 == 3
    ))
    .unwrap()
}

/// Compiles `tests/c/NAME.c` into `folder`.
fn build(folder: &TempDir, name: &str, flags: &[&str]) -> PathBuf {
    let program = folder.path().join(name);
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/c/{name}.c"));
    let mut compile = Command::new("cc");
    run(compile
        .args(STRICT)
        .args(["-g", "-fno-builtin", "-pthread", "-I.", "-o", name])
        .arg(source)
        .args(flags)
        .current_dir(folder));
    program
}

/// With the shared library as the program's malloc.
fn linked(folder: &TempDir, name: &str) -> Command {
    Command::new(build(
        folder,
        name,
        &["-L.", "-Wl,--no-as-needed,-rpath,$ORIGIN", "-lheapsmith_alloc"],
    ))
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
fn the_lower_layers_hold_their_invariants_alone() {
    let folder = tempfile::tempdir().unwrap();
    let includes = ["c", "tests/c"].map(|path| format!("-I{}/{path}", env!("CARGO_MANIFEST_DIR")));
    for name in ["heap_alone", "spans_alone"] {
        let flags = [
            &includes[0],
            &includes[1],
            "-fsanitize=address,undefined",
            "-fno-sanitize-recover=all",
        ];
        run(Command::new("setarch").arg("-R").arg(build(&folder, name, &flags)));
    }
}

fn shadow(design: &Design, sanitizer: &str, seed: u64, steps: u32) {
    let folder = generated(design);
    let flags =
        ["heapsmith_alloc.c", "-DHEAPSMITH_NO_OVERRIDE", sanitizer, "-fno-sanitize-recover=all"];
    // Older sanitizer runtimes fail under the address randomisation of newer kernels.
    run(Command::new("setarch")
        .arg("-R")
        .arg(build(&folder, "shadow", &flags))
        .args([seed.to_string(), steps.to_string()]));
}

#[test]
fn random_calls_match_a_shadow_heap_under_any_design() {
    shadow(&trained(), "-fsanitize=address,undefined", 99, 100_000);
    for seed in 0..8 {
        shadow(&arbitrary(seed), "-fsanitize=address,undefined", seed, 30_000);
    }
}

#[test]
fn random_calls_have_no_data_race() {
    shadow(&trained(), "-fsanitize=thread", 1, 10_000);
    shadow(&arbitrary(2), "-fsanitize=thread", 2, 10_000);
}

#[test]
fn every_function_keeps_its_contract() {
    let mut one_class = trained();
    one_class.classes.truncate(1);
    for design in [trained(), one_class] {
        run(&mut linked(&generated(&design), "contract"));
    }
}

#[test]
fn freed_memory_is_reused_or_returned() {
    let folder = generated(&support::design_for(&[(24, 100, 100)], Goal::Balanced));
    run(&mut linked(&folder, "reuse"));
}

#[test]
fn it_works_around_main_and_across_fork() {
    let folder = generated(&trained());
    let library = build(&folder, "forking_library", &["-shared", "-fPIC"]);
    let library = library.to_str().unwrap();
    let preload = format!("LD_PRELOAD={}", folder.path().join(LIBRARY_FILE).display());
    for (sources, preload) in
        [(&[library][..], preload.as_str()), (&["heapsmith_alloc.c", library], "LD_PRELOAD=")]
    {
        let program = build(&folder, "lifecycle", sources);
        // A deadlock must fail, and take the forked children with it.
        assert_eq!(
            run(Command::new("timeout").args(["120", "env", preload]).arg(program)),
            "constructed and destructed\n"
        );
    }
}
