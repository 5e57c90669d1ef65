//! `record --pid` and `record --paused`: the service runs on as before, and a window is never taken
//! for the whole.

use crate::support::{Scratch, text};
use crate::traces::{number, top_site};

/// Runs `script` while the service runs as `$P`, and then sees that it is sound.
fn with_service(scratch: &Scratch, start: &str, script: &str) -> String {
    let output = scratch.run(&format!(
        "rm -f ready stop; mkdir -p tmp; export TMPDIR=$PWD/tmp XDG_CACHE_HOME=$PWD/cache
         {start} >verdict & P=$!
         trap 'touch stop' EXIT
         until test -e ready; do kill -0 $P; sleep 0.02; done
         {script}
         touch stop; wait $P"
    ));
    assert_eq!(scratch.run("cat verdict"), "sound\n");
    output
}

fn service(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("service.c", "service", &format!("-O2 {flags}"));
    scratch
}

#[test]
fn a_service_does_not_notice_windows_whatever_it_is_doing() {
    // Each has its calls bound in another way.
    for (mode, flags, start) in [
        ("epoll", "", ""),
        ("sleep", "-no-pie -fno-pic", ""),
        ("read", "-Wl,-z,now", "LD_PRELOAD=libjemalloc.so.2"),
        ("compute", "-fno-plt", ""),
        ("threads", "", ""),
        ("threads", "", "heapsmith record --paused"),
    ] {
        let scratch = service(flags);
        let same = "grep -E '^(SigIgn|TracerPid)' /proc/$P/status; grep -c '[.]ring' /proc/$P/maps || true";
        let states = with_service(
            &scratch,
            &format!("{start} ./service {mode}"),
            &format!(
                "{same}
                 for time in 1ms 1ms 300ms; do heapsmith record --one-trace --pid $P --duration $time; done
                 while grep '[.]ring' /proc/$P/maps >/dev/null; do sleep 0.05; done
                 {same}"
            ),
        );
        let (before, after) = states.split_at(states.len() / 2);
        assert_eq!((before, scratch.run("ls -A tmp").as_str()), (after, ""));
        let info = scratch.info();
        assert!(
            info["truncated"] == false && number(&info["window"]["earlier_resident_bytes"]) > 0
        );
        assert_eq!(top_site(&info, "calls"), if mode == "threads" { "churn" } else { "leak_one" });
        assert_eq!(info["allocator"] == "libc.so.6", mode != "read", "{info}");
    }
}

#[test]
fn the_calls_go_straight_to_the_allocator_again_afterwards() {
    let scratch = service("-no-pie -fno-pic");
    let entries = with_service(
        &scratch,
        "./service sleep",
        r#"address=$(readelf -rW service | awk '$5 ~ /^malloc@/ { print $1 }')
           entry() { dd if=/proc/$P/mem bs=8 skip=$((0x$address / 8)) count=1 status=none | od -An -tx8; }
           sleep 0.1; before=$(entry)
           heapsmith record --pid $P & R=$!
           while test "$(entry)" = "$before"; do kill -0 $R; sleep 0.02; done
           ! heapsmith record --pid $P -o second.hst 2>refusal; cat refusal
           kill $R; wait $R
           until test "$(entry)" = "$before"; do sleep 0.02; done"#,
    );
    assert!(entries.contains("another heapsmith has a window open"), "{entries}");
}

#[test]
fn a_service_outlives_a_heapsmith_that_is_killed_or_stopped() {
    for start in ["", "heapsmith record --paused"] {
        let scratch = service("");
        let message = with_service(
            &scratch,
            &format!("{start} ./service threads"),
            "for delay in $(seq 0.002 0.004 0.08); do timeout --foreground -s KILL $delay heapsmith record --pid $P -o killed.hst || true; done 2>/dev/null
             heapsmith record --one-trace --pid $P 2>log & R=$!
             until test -e trace.hst; do kill -0 $R; sleep 0.02; done
             kill -STOP $R
             while grep '[.]ring' /proc/$P/maps >/dev/null; do sleep 0.05; done
             kill -CONT $R; wait $R; cat log",
        );
        assert!(message.contains("the window closed early"), "{message}");
        assert_eq!(scratch.info()["truncated"], true);
    }
}

#[test]
fn what_cannot_be_joined_is_refused_with_what_to_change() {
    let scratch = service("");
    scratch.refuses("heapsmith record --pid 2147483647", "there is no process");
    scratch.compile("service.c", "static", "-static -w");
    scratch.compile("confined.c", "confined", "");
    for (start, cause) in [
        ("./static sleep", "built in"),
        ("./confined seccomp ./service sleep", "--trust-seccomp"),
        ("./confined traced ./service sleep", "is tracing it"),
    ] {
        let message = with_service(
            &scratch,
            start,
            "! heapsmith record --pid $(cat pid 2>&- || echo $P) --duration 1ms 2>&1",
        );
        assert!(message.contains(cause), "{message}");
        assert!(!scratch.path("trace.hst").exists());
    }
    let output = scratch.output("heapsmith record --paused ./static sleep");
    assert!(text(&output.stderr).contains("is static"), "{output:?}");
    scratch.refuses("heapsmith record --paused ./missing", "cannot run `./missing`");
}

#[test]
fn no_command_takes_a_window_for_the_whole_heap() {
    let scratch = service("");
    with_service(
        &scratch,
        "./service threads",
        "heapsmith record --one-trace --pid $P --duration 100ms",
    );
    scratch.run(
        "heapsmith export trace.hst | sed 's/^time /time 100/' | heapsmith import - -o long.hst",
    );
    scratch.refuses("heapsmith diff trace.hst long.hst --threshold 10%", "windows of one length");
    scratch.run("heapsmith export trace.hst | heapsmith import - -o again.hst");
    scratch.fill_trace("whole.hst", 2000, 64);
    for command in [
        "explain trace.hst",
        "explain again.hst",
        "synth trace.hst -o out",
        "synth whole.hst --held-out trace.hst -o out",
        "check \"$REPO/examples/builds/c/design.toml\" trace.hst",
        "tune -o out --train trace.hst true",
        "diff whole.hst trace.hst",
        "compare trace.hst --placement-only --allocators glibc",
    ] {
        scratch.refuses(&format!("heapsmith {command}"), "lacks the heap that was there before");
    }
    let compare = "compare trace.hst --allocators glibc,tlsf --rounds 1";
    for command in [
        "info trace.hst",
        "info trace.hst --json",
        "diff trace.hst again.hst",
        "export trace.hst --format folded",
        "place trace.hst --allocator tlsf >/dev/null",
        &format!("{compare} --report r.html >/dev/null; cat r.html"),
        compare,
    ] {
        let shown = scratch.run(&format!("(heapsmith {command}) 2>&1"));
        assert!(
            shown.contains("lacks the heap") && !shown.contains("peak footprint"),
            "{command}: {shown}"
        );
    }
    let found = scratch.json(&format!("heapsmith {compare} --json"));
    for (name, value) in found["results"][0].as_object().unwrap() {
        assert!(!name.contains("footprint") || value.is_null(), "{name}");
    }
    assert!(found["results"][0]["latency_ns"]["mean"].is_f64(), "{found}");
    assert!(found["recommendations"].as_array().unwrap().iter().all(|it| it["goal"] != "memory"));
}
