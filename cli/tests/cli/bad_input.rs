//! Bad input gets one message with the cause, and harms no file.

use crate::support::Scratch;

fn with_trace() -> Scratch {
    let scratch = Scratch::new();
    scratch.run("cp \"$REPO/traces/redis.hst\" good.hst");
    scratch
}

#[test]
fn a_damaged_trace_is_refused_by_every_command() {
    let scratch = with_trace();
    scratch.run(": >empty.hst; echo hello >text.hst; head -c -200 good.hst >cut.hst; mkdir folder.hst; mkfifo pipe.hst");
    let mut bytes = std::fs::read(scratch.path("good.hst")).unwrap();
    bytes[2000] ^= 1;
    std::fs::write(scratch.path("flipped.hst"), bytes).unwrap();
    let cases = [
        ("missing", "missing.hst: cannot read the trace: No such file"),
        ("empty", "empty.hst: the file is empty"),
        ("text", "not a heapsmith trace"),
        ("cut", "cut short"),
        ("flipped", "checksum"),
        ("folder", "not a regular file"),
        ("pipe", "not a regular file"),
    ];
    for (name, cause) in cases {
        for command in ["info", "export", "compare --report r.html", "synth -o out"] {
            scratch.refuses(&format!("heapsmith {command} {name}.hst"), cause);
        }
    }
    scratch.run("test ! -e out; test ! -e r.html");
    assert_eq!(scratch.json("heapsmith info cut.hst --salvage --json")["truncated"], true);
}

#[test]
fn an_allocator_that_cannot_run_is_refused() {
    let scratch = with_trace();
    scratch.run("echo 'int unrelated;' | cc -shared -x c - -o unrelated.so");
    let cases = [
        ("tlsf,hoard", "unknown allocator `hoard`; choose from glibc"),
        ("tlsf:heap=lots", "expected a size"),
        ("''", "empty"),
        ("lib:missing.so", "No such file"),
        ("lib:good.hst", "not a shared library"),
        ("lib:unrelated.so", "does not replace"),
    ];
    for (list, cause) in cases {
        scratch.refuses(&format!("heapsmith compare good.hst --allocators {list}"), cause);
    }
    scratch.fill_trace("vast.hst", 4, 1 << 45);
    scratch.refuses("heapsmith compare vast.hst --allocators glibc", "is available");
}

#[test]
fn a_program_that_cannot_be_recorded_leaves_the_old_trace() {
    let scratch = with_trace();
    scratch.compile("entry_points.c", "static", "-static");
    scratch.refuses(
        "heapsmith record -o good.hst -- no-such-program",
        "cannot run `no-such-program`: No such file",
    );
    scratch.refuses("heapsmith record -o good.hst -- ./good.hst", "Permission denied");
    scratch.refuses("heapsmith record -o good.hst -- ./static", "static");
    scratch.run("cmp good.hst \"$REPO/traces/redis.hst\"");
    assert_eq!(scratch.run("ls"), "good.hst\nstatic\n");
}

#[test]
fn an_unwritable_place_is_refused_before_the_work() {
    let scratch = with_trace();
    // Not even root can create a file in /proc, or below a file.
    for place in ["/proc/out", "good.hst/out"] {
        scratch.refuses(&format!("heapsmith record -o {place} -- touch ran"), place);
        scratch.refuses(&format!("heapsmith compare good.hst --report {place}"), place);
        scratch.refuses(&format!("heapsmith synth good.hst -o {place}"), place);
        scratch.refuses(&format!("heapsmith demo -o {place}"), place);
    }
    scratch.refuses("mkfifo pipe; heapsmith record -o pipe -- touch ran", "not a regular file");
    scratch.run("test ! -e ran");
}

#[test]
fn a_failed_synth_leaves_the_old_allocator() {
    let scratch = with_trace();
    scratch.fill_trace("idle.hst", 0, 0);
    scratch.run("heapsmith synth \"$REPO/traces/sqlite.hst\" --no-timing -o out; cp -r out before");
    scratch.refuses(
        "CC=no-such-cc heapsmith synth good.hst --no-timing -o out",
        "cannot run the C compiler `no-such-cc`",
    );
    scratch.refuses("unset CC; program=$(command -v heapsmith); PATH=/nowhere \"$program\" synth good.hst --no-timing -o out", "install gcc");
    scratch.refuses(
        "CC=false heapsmith synth good.hst --no-timing -o out",
        "the C compiler `false` failed",
    );
    scratch.refuses("heapsmith synth idle.hst --no-timing -o out", "no allocations");
    scratch.refuses(
        "sed 's/^arenas.*/arenas = 0/' out/design.toml >bad.toml; heapsmith synth bad.toml -o out",
        "arenas is 0",
    );
    scratch.refuses("rm out/*.h before/*.h; mkdir out/heapsmith_alloc.h before/heapsmith_alloc.h; heapsmith synth good.hst --no-timing -o out", "heapsmith_alloc.h");
    scratch.run("diff -r before out");
}

#[test]
fn an_existing_file_is_respected() {
    let scratch = with_trace();
    scratch.refuses("heapsmith compare good.hst --report ./good.hst", "would replace a trace");
    scratch.refuses("chmod 444 good.hst; heapsmith record -o good.hst true", "read-only");
    assert_eq!(
        scratch.run("chmod 600 good.hst; heapsmith record -o good.hst true; stat -c %a good.hst"),
        "600\n"
    );
}
