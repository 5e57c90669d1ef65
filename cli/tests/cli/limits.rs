//! A recorded program keeps its limits on locked memory and address space for itself.

use crate::support::Scratch;

const WRAPPED: &str = "-static @kit/wrap.flags kit/libheapsmith_record.a";

/// The number that `command` prints alone, and when it is recorded.
fn alone_and_recorded(scratch: &Scratch, prelude: &str, command: &str) -> [usize; 2] {
    ["", "heapsmith record"].map(|recorder| {
        scratch.run(&format!("{prelude} {recorder} {command}")).trim().parse().unwrap()
    })
}

#[test]
fn mlockall_locks_the_programs_memory_and_not_the_recorders() {
    let scratch = Scratch::new();
    scratch.run("chmod 755 .; heapsmith recorder -o kit");
    scratch.compile("locks.c", "program", "");
    scratch
        .run(&format!("cc -fno-builtin \"$REPO/cli/tests/programs/locks.c\" {WRAPPED} -o static"));
    for command in
        ["program cf", "program mcf", "program c", "program f", "program cf as-it-is", "static cf"]
    {
        let [alone, recorded] = alone_and_recorded(&scratch, "", &format!("./{command}"));
        assert!(alone > 500 && alone.abs_diff(recorded) < 400, "{command}: {alone}, {recorded} kB");
        assert_eq!(scratch.marked_calls().len(), 600, "{command}");
        assert!(scratch.stacks_of(7001)[0].starts_with("main "), "{command}");
    }
    let traced = scratch.run("heapsmith record --tracer dynamorio --accesses none ./program cf");
    assert!((4000..8192).contains(&traced.trim().parse().unwrap()), "{traced}");
    assert_eq!(scratch.run("./program xc; heapsmith record ./program xc"), "refused\nrefused\n");
}

#[test]
fn a_program_under_a_limit_gets_nearly_as_much_memory_as_alone() {
    let scratch = Scratch::new();
    scratch.compile("fills_limit.c", "program", "");
    let cases = [
        ("", "prlimit --as=16000000 ./program"),
        ("", "prlimit --data=8000000 ./program"),
        ("ulimit -v 50000;", "./program"),
        ("ulimit -d 20000;", "./program"),
    ];
    for (prelude, command) in cases {
        let [alone, recorded] = alone_and_recorded(&scratch, prelude, command);
        assert!(recorded * 100 > alone * 92, "{prelude} {command}: {alone}, {recorded}");
        assert_eq!(scratch.marked_calls().len(), recorded);
        assert!(scratch.stacks_of(7001)[0].starts_with("main "), "{command}");
    }
}
