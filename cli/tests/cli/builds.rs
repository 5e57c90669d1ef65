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

    // The same recipe as a plugin, of which a Python program opens many copies.
    let lengths = scratch.run(
        r#"export ALLOCATOR=$PWD/allocator CARGO_TARGET_DIR=$PWD/target
         mkdir -p plugin/src; cd plugin; recipe=$REPO/examples/builds/rust
         cp "$recipe"/Cargo.* "$recipe/build.rs" .; cp "$recipe/src/heapsmith.rs" src; chmod u+w Cargo.*
         printf '[lib]\ncrate-type = ["cdylib"]\n' >>Cargo.toml
         echo 'mod heapsmith;
               #[global_allocator] static HEAP: heapsmith::Heapsmith = heapsmith::Heapsmith;
               #[unsafe(no_mangle)] extern "C" fn length() -> i32 {
                   std::thread::spawn(|| (0..1000).map(|n| n.to_string()).collect::<String>().len()).join().unwrap() as i32
               }' >src/lib.rs
         cargo build --locked; strip ../target/debug/libapp.so
         for copy in $(seq 20); do cp ../target/debug/libapp.so $copy.so; done
         python3 -c 'import ctypes; print({ctypes.CDLL(f"./{copy}.so").length() for copy in range(1, 21)})'"#,
    );
    assert_eq!(lengths, "{2890}\n");
}

#[test]
fn preloaded_over_jemalloc_it_gives_redis_true_figures_and_a_purge() {
    let output = with_allocator().run(
        r#"sed -i 's/^decay_ms = .*/decay_ms = 3600000/' allocator/design.toml
         heapsmith synth allocator/design.toml -o allocator
         LD_PRELOAD=$PWD/allocator/libheapsmith_alloc.so timeout 120 "$REPO/examples/redis/server.sh" &
         redis() { timeout 60 redis-cli -h 127.0.0.1 -p "$PORT" "$@"; }
         trap 'redis shutdown nosave; wait' EXIT
         timeout 60 sh -c "until redis-cli -h 127.0.0.1 -p $PORT ping >/dev/null 2>&1; do sleep 0.1; done"
         # Redis refreshes the allocator's figures ten times a second.
         show() { sleep 0.3; redis info memory | tr -d '\r' | sed "s/^/$1 /; s/:/: /"; }
         # The second round teaches the heap to keep what is freed.
         fill="for i = 1, 3000 do redis.call('set', i, ('v'):rep(10000)) end"
         empty="for i = 1, 3000 do redis.call('del', i) end"
         redis eval "$fill" 0; redis eval "$empty" 0; redis eval "$fill" 0; show full
         redis eval "$empty" 0; show emptied; redis memory purge; show purged"#,
    );
    let bytes = |name: &str| figure(&output, name) as f64;
    assert!(output.contains("full mem_allocator: jemalloc"), "{output}");
    assert!(bytes("full used_memory") > 30e6, "{output}");
    for name in ["full allocator_allocated", "full allocator_resident"] {
        assert!((0.98..1.3).contains(&(bytes(name) / bytes("full used_memory"))), "{output}");
    }
    for name in ["used_memory_rss", "allocator_resident"] {
        let returned = bytes(&format!("emptied {name}")) - bytes(&format!("purged {name}"));
        assert!(returned > 20e6, "{output}");
    }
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
    let output = with_allocator()
        .with_sqlite_source()
        .run("CC=clang CFLAGS=-O0 \"$REPO/examples/sqlite/verify.sh\" allocator --size 5");
    assert!(output.ends_with("the same hash on allocator as on glibc.\n"), "{output}");
}

#[test]
fn redis_passes_units_of_its_own_suite_with_the_c_file_linked_in() {
    // These two free on a background thread, and fork to save.
    let output = with_allocator().run(
        "CC=clang CFLAGS=-O0 TIME_LIMIT=300 \"$REPO/examples/redis/verify.sh\" allocator \
             --single unit/lazyfree --single integration/dismiss-mem >log || { cat log >&2; exit 1; }
         cat log",
    );
    assert!(output.contains("All tests passed without errors"), "{output}");
}

#[test]
fn picolibc_boots_on_aarch64_with_the_generated_heap_as_its_malloc() {
    let scratch = Scratch::new();
    let printed = scratch.run(&format!(
        r#"cp "$REPO"/examples/builds/picolibc/* .
           heapsmith synth "$REPO/examples/builds/c/design.toml" --harden --target freestanding -o heap >&2
           make -s ALLOCATOR=heap CFLAGS='{STRICT}' boot </dev/null"#
    ));
    // Of the numbers below 20,000, these start with 1 and end with 7.
    assert!(printed.starts_with("1111 matches, in 1"), "{printed}");
    assert!(printed.ends_with(" KiB\n0 bytes still in use\n"), "{printed}");
    assert!(!scratch.run("aarch64-linux-gnu-nm app.elf").contains("sbrk"));
}
