//! Each way into a build, and SQLite's and Redis's own checks. Servers listen on loopback only.

use crate::support::Scratch;
use crate::traces::{number, top_site};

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

/// Records `command` as it is. Returns its number of allocations, and the site with the most.
fn record(scratch: &Scratch, command: &str) -> (u64, String) {
    let message = scratch.run(&format!("heapsmith record --one-trace {command} 2>&1 >/dev/null"));
    assert!(!message.contains("built in") && !message.contains("bypasses"), "{message}");
    let info = scratch.info();
    assert_eq!(info["unknown_blocks"], 0, "{command}");
    (number(&info["allocations"]), top_site(&info, "calls").into())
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
    let recorded = record(&scratch, app);
    assert!(recorded.0 > 100_000 && recorded == record(&scratch, "./usual"), "{recorded:?}");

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
    let scratch = with_allocator();
    let output = scratch.run(&format!(
        "for file in app.c sqlite_heap.c Makefile; do cp \"$REPO/examples/builds/sqlite/$file\" .; done
         make CFLAGS='{STRICT}' >&2; ./app"
    ));
    assert!(output.contains("integrity_check: ok\n"), "{output}");
    assert!(figure(&output, "bytes in SQLite") > 100 * LITTLE, "{output}");
    assert!((1..LITTLE).contains(&figure(&output, "bytes from glibc")), "{output}");
    let (_, site) = record(&scratch, "./app");
    assert!(number(&scratch.info()["peak_live_bytes"]) >= figure(&output, "bytes in SQLite") / 2);
    assert!(!site.starts_with("heap"), "{site}");
}

#[test]
fn rust_takes_it_as_its_global_allocator() {
    let scratch = with_allocator();
    let output = scratch.run(
        "export ALLOCATOR=$PWD/allocator CARGO_TARGET_DIR=$PWD/target
         cd \"$REPO/examples/builds/rust\"
         cargo clippy --locked --all-targets -- -D warnings; cargo test --locked; cargo run --locked",
    );
    assert!(output.contains("2 passed"), "{output}");
    assert!(figure(&output, "characters") > 100 * LITTLE, "{output}");
    assert!(figure(&output, "bytes from glibc") < LITTLE, "{output}");
    let (allocations, site) =
        record(&scratch, "$(find target/debug -maxdepth 1 -type f -executable)");
    assert!(allocations >= 400_000 && site.contains("::lines"), "{allocations} from {site}");
}

#[test]
fn the_prefixed_and_inline_calls_are_recorded_however_the_allocator_is_linked() {
    let scratch = with_allocator();
    scratch.run(
        "cc -O2 -c allocator/heapsmith_alloc.c -o whole.o
         cc -O2 -c -DHEAPSMITH_NO_OVERRIDE allocator/heapsmith_alloc.c -o prefixed.o",
    );
    for (flags, wrapper) in [
        ("whole.o", ""),
        ("prefixed.o", ""),
        ("-DSHARED -Wl,--no-as-needed $PWD/allocator/libheapsmith_alloc.so", ""),
        ("-static whole.o", "timeout 60"),
        ("-static prefixed.o", ""),
    ] {
        scratch.compile("inline_calls.c", "program", &format!("-Iallocator {flags}"));
        assert_eq!(record(&scratch, &format!("{wrapper} ./program")).1, "work", "{flags}");
        let calls = scratch.calls("trace.hst");
        for call in ["+71", "-71", "+7001z", "7001>7002", "-7002", "+7040/64"] {
            assert_eq!(calls.iter().filter(|it| *it == call).count(), 100, "{flags}: {call}");
        }
    }
    scratch.compile("churn.c", "churn", "");
    let preloaded = "env LD_PRELOAD=$PWD/allocator/libheapsmith_alloc.so ./churn 9000";
    assert_eq!(record(&scratch, preloaded), record(&scratch, "./churn 9000"));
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
