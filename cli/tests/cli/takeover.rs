//! Which allocator is built into a program, and whether a peer takes over from it.

use serde_json::Value;

use crate::support::Scratch;

/// What `current` turned out to be, and the flag of `peer`.
fn take_over(scratch: &Scratch, peer: &str, command: &str) -> (Value, String) {
    let found = scratch.json(&format!(
        "heapsmith bench --json --rounds 2 --allocators current,{peer} -- {command} || test $? = 4"
    ));
    let [current, peer] = [0, 1].map(|index| &found["results"][index]);
    (current["same_as"].clone(), peer["flag"].as_str().unwrap_or("").into())
}

fn assert_stays(scratch: &Scratch, command: &str, allocator: &str) {
    let (name, flag) = take_over(scratch, "mimalloc", command);
    assert_eq!(name, format!("built-in {allocator}"), "{command}");
    assert!(flag.contains(&format!("has its own {allocator} built in")), "{command}: {flag}");
}

#[test]
fn a_built_in_generated_heap_is_named_and_no_peer_takes_over() {
    let scratch = Scratch::new();
    scratch.run(
        "heapsmith synth \"$REPO/examples/builds/c/design.toml\" -o allocator
         cc -c allocator/heapsmith_alloc.c -o whole.o
         cc -c -fPIC -DHEAPSMITH_NO_OVERRIDE allocator/heapsmith_alloc.c -o prefixed.o
         cc -shared prefixed.o -o libprefixed.so",
    );
    let renamed = "-Dmalloc=heapsmith_malloc";
    for flags in [
        "-s whole.o",
        "-s -static whole.o",
        &format!("-s -Wl,--gc-sections {renamed} prefixed.o"),
        &format!("{renamed} -Wl,--no-as-needed $PWD/libprefixed.so"),
    ] {
        scratch.compile("own_malloc.c", "program", flags);
        assert_stays(&scratch, "./program", "generated allocator");
        assert_stays(&scratch, "sh -c './program; true'", "generated allocator");
    }

    let library = "-Wl,--no-as-needed $PWD/allocator/libheapsmith_alloc.so";
    scratch.compile("own_malloc.c", "program", library);
    assert_eq!(take_over(&scratch, "mimalloc", "./program").1, "");
    scratch.compile("own_malloc.c", "program", &format!("{renamed} {library}"));
    assert!(take_over(&scratch, "mimalloc", "./program").1.contains("heapsmith_malloc stays with"));
}

#[test]
fn a_stripped_jemalloc_is_known_under_any_name_and_a_mention_is_none() {
    let scratch = Scratch::new();
    // Its names are hidden, so that the process's malloc is still the C library's.
    scratch.run(
        "cc -s -fno-builtin \"$REPO/cli/tests/programs/sites.c\" -l:libjemalloc_pic.a -lm -Wl,--exclude-libs,ALL -o program",
    );
    assert_stays(&scratch, "./program", "jemalloc");
    let said = |command: &str| scratch.run(&format!("heapsmith record {command} 2>&1 || true"));
    assert!(said("./program").contains("has its own jemalloc built in"));

    scratch.run(
        r#"echo 'int puts(const char *); int main(void) { puts("<jemalloc>: "); puts("mimalloc: "); }' | cc -x c - -o mentions"#,
    );
    for command in ["./mentions", "heapsmith --version"] {
        let message = said(command);
        assert!(message.contains("recorded") && !message.contains("built in"), "{message}");
        assert_eq!(take_over(&scratch, "mimalloc", command).1, "");
    }
}

#[test]
fn glibc_does_not_take_new_over_from_a_linked_allocator() {
    let scratch = Scratch::new();
    scratch.run(
        "echo 'int main() { delete new int; }' | c++ -x c++ - -Wl,--no-as-needed -l:libjemalloc.so.2 -o program",
    );
    let (name, flag) = take_over(&scratch, "glibc,jemalloc", "./program");
    assert!(name == "jemalloc" && flag.contains("C++ new stays with"), "{name}: {flag}");
    assert_eq!(take_over(&scratch, "mimalloc", "./program").1, "");
}
