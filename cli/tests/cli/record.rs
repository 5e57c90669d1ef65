//! `record` and `info`, on programs whose calls are known.

use std::os::unix::process::ExitStatusExt;

use heapsmith_trace::{Event, Trace};

use crate::support::{Scratch, text};

/// Each call as text, such as `+128/64` for an aligned allocation.
fn calls(scratch: &Scratch) -> Vec<String> {
    let mut calls = Vec::new();
    let describe = |event| match event {
        Event::Allocate { request, .. } if request.zeroed => format!("+{}z", request.size),
        Event::Allocate { request, .. } if request.align_log2 > 0 => {
            format!("+{}/{}", request.size, 1 << request.align_log2)
        }
        Event::Allocate { request, .. } => format!("+{}", request.size),
        Event::Reallocate { old_size, size, .. } => format!("{old_size}>{size}"),
        Event::Free { size, .. } => format!("-{size}"),
        _ => unreachable!(),
    };
    Trace::open(&scratch.path("trace.hst"))
        .unwrap()
        .events()
        .read(usize::MAX, |event| calls.push(describe(event)))
        .unwrap();
    calls
}

#[test]
fn every_c_entry_point_is_recorded_however_the_program_ends() {
    let scratch = Scratch::new();
    scratch.compile("entry_points.c", "program", "");
    let endings = [
        ("return", Some(0), None),
        ("_exit", Some(7), None),
        ("abort", None, Some(6)),
        ("kill", None, Some(9)),
    ];
    for (ending, code, signal) in endings {
        let status = std::process::Command::new(crate::support::HEAPSMITH)
            .args(["record", "--", "./program", ending])
            .current_dir(scratch.path(""))
            .output()
            .unwrap()
            .status;
        assert_eq!((status.code(), status.signal()), (code, signal));
        assert_eq!(
            calls(&scratch).join(" "),
            "+1 +10z +100 +1000 +20/32 +128/64 +300/4096 +4096/4096 +7/256 1>50000 10>6 -100 \
             -50000 -6 -1000 -20 -128 -300 -4096 -7"
        );
        let info = scratch.json("heapsmith info trace.hst --json");
        let totals =
            ["allocations", "reallocations", "frees", "peak_live_bytes", "threads", "accesses"];
        assert_eq!(totals.map(|field| info[field].as_u64().unwrap()), [9, 2, 9, 55_661, 1, 0]);
        assert_eq!(info["truncated"], false);
        scratch.run("rm trace.hst");
    }
}

fn calls_of_new_forms(scratch: &Scratch) -> Vec<String> {
    let ours = |call: &String| {
        call.split('/').next().unwrap()[1..]
            .parse()
            .is_ok_and(|size: u32| (7001..7400).contains(&size))
    };
    calls(scratch).into_iter().filter(ours).collect()
}

#[test]
fn every_form_of_new_is_recorded_once_on_any_allocator() {
    let plain = (7001..=7006).flat_map(|size| [format!("+{size}"), format!("-{size}")]);
    let aligned =
        (7040..=7360).step_by(64).flat_map(|size| [format!("+{size}/64"), format!("-{size}")]);
    let expected: Vec<String> = plain.chain(aligned).collect();
    let scratch = Scratch::new();
    scratch.compile("new_forms.cpp", "program", "");
    for library in ["", "libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so"] {
        scratch.run(&format!(
            "LD_PRELOAD={library} heapsmith record ./program 2>log; test -z \"$(grep ld.so log)\""
        ));
        assert_eq!(calls_of_new_forms(&scratch), expected, "{library}");
        assert_eq!(
            scratch.json("heapsmith info trace.hst --json")["unknown_blocks"],
            0,
            "{library}"
        );
    }

    scratch.run("heapsmith record ./program and-throw");
    assert_eq!(calls_of_new_forms(&scratch)[24..], ["+7007", "-7007"]);
    scratch.compile("new_forms.cpp", "program", "-DOWN_POOL");
    scratch.run("heapsmith record ./program and-throw");
    assert_eq!(calls_of_new_forms(&scratch), expected[12..]);
}

#[test]
fn new_is_recorded_in_a_plugin_of_a_c_program() {
    let scratch = Scratch::new();
    scratch.compile("new_forms.cpp", "plugin.so", "-shared -fPIC");
    scratch.run("heapsmith record /usr/bin/python3 -c 'import ctypes; exit(ctypes.CDLL(\"./plugin.so\").main(2, None))'");
    assert!(
        calls_of_new_forms(&scratch)
            .ends_with(&["+7360/64", "-7360", "+7007", "-7007"].map(String::from))
    );
}

#[test]
fn threads_lose_no_call_and_forked_children_add_none() {
    let scratch = Scratch::new();
    scratch.compile("threads.c", "program", "");
    // One arena makes threads reuse each other's addresses at once.
    scratch.run("MALLOC_ARENA_MAX=1 heapsmith record ./program");
    let calls = calls(&scratch);
    for call in ["+2001", "2001>3001", "-3001"] {
        assert_eq!(calls.iter().filter(|other| *other == call).count(), 400_000, "{call}");
    }
    let info = scratch.json("heapsmith info trace.hst --json");
    assert_eq!([&info["threads"], &info["unknown_blocks"]], [5, 0]);
}

#[test]
fn streams_are_the_programs_and_wrappers_are_looked_through() {
    let scratch = Scratch::new();
    let output = scratch.output("echo 'SELECT 6 * 7;' | heapsmith record -- timeout 60 env sh -c 'sqlite3; echo oops >&2; exit 3'");
    assert_eq!((output.status.code(), text(&output.stdout).as_str()), (Some(3), "42\n"));
    assert!(text(&output.stderr).starts_with("oops\nheapsmith: recorded"));
    assert_eq!(scratch.json("heapsmith info trace.hst --json")["command"][0], "sqlite3");
    assert_eq!(scratch.run("ls"), "trace.hst\n");
}

#[test]
fn a_signal_to_heapsmith_ends_the_program_and_leaves_a_good_trace() {
    let scratch = Scratch::new();
    let status =
        scratch.run("heapsmith record -- perl -e 'kill TERM, getppid; sleep 100' || echo $?");
    assert_eq!(status, "143\n");
    let info = scratch.json("heapsmith info trace.hst --json");
    assert!(info["allocations"].as_u64().unwrap() > 100 && info["truncated"] == false);
}

#[test]
fn the_program_goes_on_if_heapsmith_is_killed() {
    let scratch = Scratch::new();
    let program = "kill KILL, getppid; my %h = map { $_ => [$_] } 1..300000; print scalar keys %h";
    assert_eq!(
        scratch.run(&format!("TMPDIR=$PWD heapsmith record -- perl -e '{program}' || true")),
        "300000"
    );
}

#[test]
fn counts_agree_with_valgrind_on_sqlite() {
    let scratch = Scratch::new();
    scratch.run(
        "\"$REPO/examples/sqlite/workload.sh\" 500 1 80 >in.sql; heapsmith record sqlite3 <in.sql",
    );
    let log = scratch.run("valgrind --run-libc-freeres=no sqlite3 <in.sql 2>&1").replace(',', "");
    let info = scratch.json("heapsmith info trace.hst --json");
    // Valgrind counts a realloc as both.
    let [allocations, frees] = ["allocations", "frees"]
        .map(|field| info[field].as_u64().unwrap() + info["reallocations"].as_u64().unwrap());
    assert!(log.contains(&format!("{allocations} allocs {frees} frees")), "{info}\n{log}");
}

#[test]
fn more_processes_than_descriptors_are_no_trouble() {
    let program = "for (1..100) { fork or do { my @a = (1..99); sleep 1; exit } } 1 while wait > 0; print <*>";
    assert_eq!(
        Scratch::new().run(&format!("ulimit -Sn 64; heapsmith record -- perl -e '{program}'")),
        ""
    );
}

#[test]
fn a_program_that_escapes_the_recorder_runs_and_the_user_is_told() {
    let scratch = Scratch::new();
    let limited =
        scratch.run("heapsmith record -- sh -c 'ulimit -f 100; perl -e \"print 6 * 7\"' 2>&1");
    assert!(limited.starts_with("42") && limited.contains("went unrecorded"), "{limited}");
    assert!(
        scratch
            .run("heapsmith record -- env -i perl -e '@a = 1..99999' 2>&1")
            .contains("few calls")
    );
}
