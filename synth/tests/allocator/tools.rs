//! Designs to test with, and the compiler.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use heapsmith_synth::{Choice, Design, Goal, Target, generate};
use rand::prelude::*;
use tempfile::TempDir;

use crate::support;

pub const STRICT: [&str; 5] = ["-std=c11", "-O2", "-Wall", "-Wextra", "-Werror"];

/// With the shared library as the program's malloc.
pub const LINKED: [&str; 3] = ["-L.", "-Wl,--no-as-needed,-rpath,$ORIGIN", "-lheapsmith_alloc"];

pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?}: {}\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// Many tests use the same design, whose library takes seconds to compile. So its files are kept.
pub fn generated_for(target: Target, design: &Design) -> TempDir {
    type Files = Vec<(OsString, Vec<u8>)>;
    static KEPT: Mutex<BTreeMap<String, Files>> = Mutex::new(BTreeMap::new());
    let (folder, key) = (tempfile::tempdir().unwrap(), format!("{target:?} {design:?}"));
    let kept = KEPT.lock().unwrap().get(&key).cloned();
    if let Some(files) = kept {
        files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    } else {
        generate(design, target, folder.path()).unwrap();
        let entries = fs::read_dir(&folder).unwrap().map(Result::unwrap);
        let files = entries.map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap()));
        KEPT.lock().unwrap().insert(key, files.collect());
    }
    folder
}

/// For a program that is nothing like those of these tests.
pub fn trained() -> Design {
    support::design_for(
        &[(24, 5000, 20), (200, 10, 3000), (4368, 500, 2), (48_000, 1, 5000)],
        Goal::Balanced,
    )
}

pub fn in_birth_order() -> Design {
    trained().with(&[Choice::SmallInBirthOrder])
}

/// A hot group and another. Each takes every third class, and has one size for the small ones.
fn groups_for(sizes: &[u32]) -> String {
    let group = |first: usize| {
        let contexts = sizes[first..].iter().step_by(3).chain(&[0][first..]);
        let contexts: String = contexts.map(|bytes| format!("{{bytes={bytes}}},")).collect();
        format!(
            "[[groups]]\nname=''\nhot={}\ncontexts=[{contexts}]\n\
             classes=[{{from=1,bytes=512,first_span_kib=1,span_kib=8,cached_blocks=9,birth_order={}}}]\n",
            first == 0,
            sizes.len() % 3 != first
        )
    };
    group(0) + &group(1)
}

/// Any values that the rules allow, however unwise. Seed 0 gives a single class.
pub fn arbitrary(seed: u64) -> Design {
    let mut random = StdRng::seed_from_u64(seed);
    let (mut classes, mut sizes, mut covered) = (String::new(), Vec::new(), 0);
    let alignment = if seed % 3 == 2 { 8 } else { 16 };
    while covered < if seed == 0 { 1 } else { 100_000 } {
        if alignment == 8 && covered < 200 && random.random() {
            classes += &format!(
                "{{from={},bytes={},first_span_kib=1,span_kib=3,cached_blocks=5}},",
                covered + 1,
                covered + 8
            );
            covered += 16;
        }
        let from = covered + 1 + 16 * random.random_range(0..2);
        let bytes: u32 = from + 15 + 16 * random.random_range(0..=covered / 40);
        let [first, span] =
            [0, 0].map(|_| ((bytes + 48).div_ceil(1024) << random.random_range(0..9)).min(256));
        let cached = [0, 1, 2, 7, 300, 65535].choose(&mut random).unwrap();
        let is_ordered = seed % 5 != 4 && bytes <= 512 && !sizes.len().is_multiple_of(4);
        classes += &format!(
            "{{from={from},bytes={bytes},first_span_kib={first},span_kib={span},cached_blocks={cached},birth_order={is_ordered}}},"
        );
        covered = bytes;
        sizes.push(bytes);
    }
    let [direct, retained, scavenge] =
        [[256, 16384], [0, 4096], [0, 512]].map(|ends| ends[random.random_range(0..2)]);
    let [below, from, populated, room] =
        [[0, 1 << 20], [0, 1], [0, 2048], [0, 8]].map(|ends| ends[random.random_range(0..2)]);
    let more = format!(
        "decay_ms=10\ndense_kib=[32,256,2048]\nsparse_kib=[4096]\nhuge_below_kib={below}\nhuge_from_kib={from}\npopulated_kib={populated}\nrealloc_room_sixteenths={room}\nalignment={alignment}\nhardened={}\nnewest_span_first={}\nsmall_code={}",
        seed % 4 == 2 || seed == 1,
        seed % 2 == 1,
        seed % 3 == 2
    );
    let groups = if seed % 2 == 1 { groups_for(&sizes) } else { String::new() };
    Design::from_toml(&format!(
        "format=1\n{more}\ndirect_kib={direct}\nretained_kib={retained}\nscavenge_kib={scavenge}\narenas={}\nhuge_pages={}\nclasses=[{classes}]\n{groups}",
        1 + seed % 3,
        seed % 4 == 3
    ))
    .unwrap()
}

/// Compiles `tests/c/NAME.c` into `folder`, or with `c++` `NAME.cpp`.
pub fn build(folder: &TempDir, name: &str, flags: &[&str]) -> PathBuf {
    build_with("cc", folder, name, flags)
}

pub fn build_with(compiler: &str, folder: &TempDir, name: &str, flags: &[&str]) -> PathBuf {
    let program = folder.path().join(name);
    let (standard, source) = match compiler {
        "c++" | "clang++" => ("-std=c++17", source_of(name) + "pp"),
        _ => (STRICT[0], source_of(name)),
    };
    run(Command::new(compiler)
        .arg(standard)
        .args(&STRICT[1..])
        .args(["-g", "-fno-builtin", "-pthread", "-I.", "-o", name])
        .arg(source)
        .args(flags)
        .current_dir(folder));
    program
}

/// What `shadow.c` needs to know of the design.
pub fn shadow_flags<'a>(design: &Design, sanitizer: &'a str) -> Vec<&'a str> {
    let alignment = if design.alignment == 8 { "-DALIGNED_TO_8" } else { "-UALIGNED_TO_8" };
    vec![
        "heapsmith_alloc.c",
        "-DHEAPSMITH_CHECKER",
        alignment,
        sanitizer,
        "-fno-sanitize-recover=all",
    ]
}

pub fn source_of(name: &str) -> String {
    format!("{}/tests/c/{name}.c", env!("CARGO_MANIFEST_DIR"))
}

/// Older sanitizer runtimes fail under the address randomisation of newer kernels.
pub fn run_sanitized(program: &Path, arguments: &[String]) {
    run(Command::new("setarch").arg("-R").arg(program).args(arguments));
}
