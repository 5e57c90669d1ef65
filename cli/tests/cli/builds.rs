//! Each way into a build, and SQLite's and Redis's own checks. Servers listen on loopback only.

use crate::support::Scratch;

const STRICT: &str = "-O2 -Wall -Wextra -Werror";
/// Far less than the examples allocate, and more than the C library needs for itself.
const LITTLE: u64 = 100_000;

fn with_allocator() -> Scratch {
    let scratch = Scratch::new();
    scratch.run("heapsmith synth \"$REPO/examples/builds/c/design.toml\" -o allocator");
    scratch
}

/// The number on the line `name: NUMBER`.
fn figure(output: &str, name: &str) -> u64 {
    let value = output.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    value.and_then(|value| value.parse().ok()).unwrap_or_else(|| panic!("no {name} in\n{output}"))
}

/// `build` must make `app` run without glibc's heap, and must follow an edit of the design.
fn check_c_build(build: &str, app: &str, generated: &str) {
    let scratch = Scratch::new();
    let usual = scratch.run(
        "for file in app.c design.toml Makefile CMakeLists.txt; do cp \"$REPO/examples/builds/c/$file\" .; done
         cc app.c -o usual; ./usual",
    );
    assert!(figure(&usual, "bytes from glibc") > LITTLE);

    let output = scratch.run(&format!("{build} >&2; {app}"));
    assert_eq!(figure(&output, "characters"), figure(&usual, "characters"));
    assert_eq!(figure(&output, "bytes from glibc"), 0);

    scratch.run(&format!(
        "cp {generated} before.c; cp {app} before
         sed -i 's/^arenas = .*/arenas = 3/' design.toml
         {build}
         if cmp {generated} before.c || cmp {app} before; then exit 1; fi"
    ));
}

#[test]
fn make_generates_and_links_the_c_file() {
    check_c_build(&format!("make CFLAGS='{STRICT}'"), "./app", "allocator/heapsmith_alloc.c");
}

#[test]
fn cmake_generates_and_links_the_c_file() {
    check_c_build(
        &format!("cmake -B build -DCMAKE_C_FLAGS='{STRICT}' >&2; cmake --build build"),
        "build/app",
        "build/allocator/heapsmith_alloc.c",
    );
}

#[test]
fn sqlite_takes_the_prefixed_names_and_malloc_stays() {
    let output = with_allocator().run(&format!(
        "for file in app.c sqlite_heap.c Makefile; do cp \"$REPO/examples/builds/sqlite/$file\" .; done
         make CFLAGS='{STRICT}' >&2; ./app"
    ));
    assert!(output.contains("integrity_check: ok\n"), "{output}");
    assert!(figure(&output, "bytes in SQLite") > 100 * LITTLE, "{output}");
    assert!((1..LITTLE).contains(&figure(&output, "bytes from glibc")), "{output}");
}

#[test]
fn rust_takes_it_as_its_global_allocator() {
    let output = with_allocator().run(
        "export ALLOCATOR=$PWD/allocator CARGO_TARGET_DIR=$PWD/target
         cd \"$REPO/examples/builds/rust\"
         cargo clippy --locked --all-targets -- -D warnings; cargo test --locked; cargo run --locked",
    );
    assert!(output.contains("2 passed"), "{output}");
    assert!(figure(&output, "characters") > 100 * LITTLE, "{output}");
    assert!(figure(&output, "bytes from glibc") < LITTLE, "{output}");
}

#[test]
fn speedtest1_gives_the_same_hash_as_on_glibc() {
    let output =
        with_allocator().run("CFLAGS=-O0 \"$REPO/examples/sqlite/verify.sh\" allocator --size 5");
    assert!(output.ends_with("the same hash on allocator as on glibc.\n"), "{output}");
}

#[test]
fn redis_passes_units_of_its_own_suite_with_the_c_file_linked_in() {
    // These two free on a background thread, and fork to save.
    let output = with_allocator().run(
        "CFLAGS=-O0 TIME_LIMIT=300 \"$REPO/examples/redis/verify.sh\" allocator \
             --single unit/lazyfree --single integration/dismiss-mem >log || { cat log >&2; exit 1; }
         cat log",
    );
    assert!(output.contains("All tests passed without errors"), "{output}");
}
