//! From a program to its allocator and back.

use crate::support::Scratch;

fn assert_fits_one_screen(text: &str) {
    assert!(text.lines().count() <= 24 && text.lines().all(|line| line.len() <= 100), "{text}");
    let row = text.lines().find(|line| line.trim_start().starts_with("generated "));
    assert!(row.is_some_and(|row| row.contains("measured") && !row.contains(" -")), "{text}");
    assert!(text.lines().last().unwrap().contains("heapsmith tune"), "{text}");
}

#[test]
fn the_demo_needs_no_access_tracer() {
    let screen = Scratch::new().run("XDG_CACHE_HOME=$PWD/empty heapsmith demo 2>&1");
    assert_fits_one_screen(&screen);
    assert!(screen.contains("stored recording") && screen.contains("Verified"), "{screen}");
}

#[test]
fn the_demo_verifies_its_allocator() {
    let scratch = Scratch::new();
    let screen = scratch.run("heapsmith demo -o 'kept here' 2>&1");
    assert_fits_one_screen(&screen);
    assert!(
        screen.contains("50000 orders")
            && screen.contains("integrity check: ok")
            && screen.contains("every access of a short run")
            && !screen.contains("stored recording")
            && screen.contains("Verified"),
        "{screen}"
    );
    assert_eq!(
        scratch.run("LC_ALL=C ls 'kept here/allocator'"),
        "design.toml\nheapsmith_alloc.c\nheapsmith_alloc.h\nlibheapsmith_alloc.so\n"
    );
    scratch.refuses("heapsmith demo-workload 1 1 --expect-generated", "did not take over");
}

#[test]
fn sqlite_runs_on_its_generated_allocator() {
    let scratch = Scratch::new();
    assert!(
        scratch
            .run("ROWS=20000 \"$REPO/examples/sqlite/run.sh\"")
            .ends_with("the same answers on its generated allocator.\n")
    );
    let answers = scratch.run("cat generated.answers");
    assert!(answers.starts_with("20000|") && answers.ends_with("\nok\n"), "{answers}");
}

#[test]
fn redis_runs_on_its_generated_allocator() {
    assert!(
        Scratch::new()
            .run("REQUESTS=20000 \"$REPO/examples/redis/run.sh\"")
            .ends_with("the same data on its generated allocator.\n")
    );
}

#[test]
fn programs_that_it_never_saw_run_the_same_on_it() {
    let scratch = Scratch::new();
    scratch.run("heapsmith synth \"$REPO/traces/sqlite.hst\" -o .; seq 600000 | rev >numbers");
    scratch.compile("new_forms.cpp", "with-jemalloc", "-Wl,--no-as-needed -l:libjemalloc.so.2");
    scratch.compile("new_forms.cpp", "with-own-new", "-DOWN_POOL");
    scratch.compile("new_forms.cpp", "plugin.so", "-shared -fPIC");
    let programs = [
        "grep -c libheapsmith_alloc /proc/self/maps",
        "sort --parallel=4 -S 20M numbers | cksum",
        "xz -T3 -1 --block-size=300000 <numbers | xz -d | cksum",
        "perl -e 'my %h; $h{$_ % 9973} .= $_ while <>; print length join q(), values %h' numbers",
        "PYTHONMALLOC=malloc /usr/bin/python3 -c 'import json, concurrent.futures as f
work = lambda n: len(json.loads(json.dumps([{str(i): [i] * (i % 40)} for i in range(n)])))
print(sum(f.ThreadPoolExecutor(4).map(work, range(0, 20000, 1000))), sum(f.ProcessPoolExecutor(2).map(abs, range(99))))'",
        "echo '#include <regex>\nstd::regex pattern(\"a+\");' | clang++ -x c++ -S -o - - | cksum",
        "cc -O1 -S -o - heapsmith_alloc.c | cksum",
        "./with-jemalloc and-throw; echo $?",
        "./with-own-new and-throw; echo $?",
        "/usr/bin/python3 -c 'import ctypes; print(ctypes.CDLL(\"./plugin.so\").main(2, None))'",
    ];
    for (index, program) in programs.iter().enumerate() {
        let usual = scratch.run(&format!("{program} || true"));
        let generated =
            scratch.run(&format!("export LD_PRELOAD=$PWD/libheapsmith_alloc.so; {program}"));
        // The first only shows that the preload works.
        assert!(
            !usual.is_empty() && (usual == generated) == (index > 0),
            "{program}\n{usual}\n{generated}"
        );
    }
}

#[test]
fn the_same_input_gives_the_same_c_and_an_edited_design_is_built_as_it_stands() {
    let scratch = Scratch::new();
    scratch.run(
        "for out in one two; do heapsmith synth \"$REPO\"/traces/[rs]*.hst -o $out --goal balanced --target linux --no-timing; done
         heapsmith synth one/design.toml -o three
         cmp one/heapsmith_alloc.c two/heapsmith_alloc.c
         cmp one/heapsmith_alloc.c three/heapsmith_alloc.c
         sed -i 's/^arenas = .*/arenas = 3 # mine/' one/design.toml
         heapsmith synth one/design.toml -o one
         grep 'ARENA_COUNT = 3,' one/heapsmith_alloc.c
         grep mine one/design.toml",
    );
}
