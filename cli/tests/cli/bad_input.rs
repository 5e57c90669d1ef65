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
    scratch.refuses("heapsmith compare vast.hst --allocators glibc", "not enough memory");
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
    scratch.refuses("unset CC HOSTCC; program=$(command -v heapsmith); PATH=/nowhere \"$program\" synth good.hst --no-timing -o out", "install gcc");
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

#[test]
fn no_command_replaces_its_program_or_an_input() {
    let scratch = with_trace();
    scratch.run(
        "mkdir bin out out/tables; cp /bin/true bin/app; ln -s bin/app link; ln bin/app twin; cp bin/app app.hst
         printf '#!/bin/sh\\ncat data; bin/app; ./app.hst' >script; chmod +x script; echo 1 >data
         heapsmith machine generic >machine.toml; heapsmith export good.hst -o log
         for name in results.json tables/program.csv libheapsmith_alloc.so; do cp data out/$name; done
         cp good.hst out/heapsmith_alloc.c",
    );
    let state = || scratch.run("find . -type f -exec cksum {} + | sort");
    let before = state();
    for arguments in [
        "record -o bin/app -- bin/app",
        "record -o link -- app",
        "record -o twin -- timeout 9 env ./link",
        "record -o script -- sh -c 'true;./script'",
        "record -o bin/app -- ./script",
        "record -o app.hst -- ./script",
        "record -o data -- ./script",
        "record -o good.hst -- dd if=./good.hst",
        "record -o good.hst -- cat <good.hst",
        "record -o good.hst --drive 'cat good.hst' -- sleep 9",
        "record -o new.db -- sqlite3 new.db",
        "record --tracer qemu -o data -- qemu-system-x86_64 -drive file=data,format=raw",
        "bench --report link -- app",
        "bench --report data -- ./script",
        "bench --export out -- cat out/tables/program.csv",
        "tune -o out -- cat out/results.json",
        "tune -o out --allocators lib:out/libheapsmith_alloc.so -- app",
        "compare good.hst --machine machine.toml --report machine.toml",
        "synth out/heapsmith_alloc.c -o out",
    ] {
        scratch.refuses(&format!("PATH=$PWD/bin:$PATH heapsmith {arguments}"), "would replace");
    }
    scratch.refuses("heapsmith import log -o ./log", "its own log");
    scratch.refuses("heapsmith export good.hst -o ./good.hst", "the trace itself");
    assert_eq!(state(), before);
    // A trace may have its program's name.
    scratch.run("for run in 1 2; do heapsmith record -o true -- timeout 9 true; done");
}

#[test]
fn a_path_that_is_being_recorded_to_is_refused_to_others() {
    let scratch = with_trace();
    let refusals = scratch.run(
        "mkfifo started go; ln -s . here; heapsmith export good.hst -o log
         heapsmith record -- perl -e 'open F, q(>started); close F; open F, q(<go)' &
         cat started
         for other in 'record true' 'record -o here/trace.hst true' 'import log -o trace.hst' 'tune -o . true'; do
             heapsmith $other 2>&1 || true
         done
         : >go; wait $!",
    );
    assert_eq!(refusals.matches("error: another heapsmith is writing").count(), 4, "{refusals}");
    assert_eq!(scratch.info()["command"][0], "perl");

    scratch.run("echo 'rm -f made; echo mine >made' >script");
    scratch.refuses("heapsmith record -o made sh script", "another program has written it");
    assert_eq!(scratch.run("cat made"), "mine\n");
}
