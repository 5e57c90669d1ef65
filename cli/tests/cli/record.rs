//! `record` and `info`, on programs whose calls are known.

use std::os::unix::process::ExitStatusExt;

use crate::support::Scratch;

#[test]
fn every_c_entry_point_is_recorded_however_the_program_ends() {
    let scratch = Scratch::new();
    scratch.compile("entry_points.c", "program", "");
    let endings = [
        ("return", Some(0), None),
        ("_exit", Some(7), None),
        ("closefrom", Some(0), None),
        ("crash", None, Some(11)),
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
            scratch.calls("trace.hst").join(" "),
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
        assert_eq!(scratch.marked_calls(), expected, "{library}");
        assert_eq!(
            scratch.json("heapsmith info trace.hst --json")["unknown_blocks"],
            0,
            "{library}"
        );
    }

    scratch.run("heapsmith record ./program and-throw");
    assert_eq!(scratch.marked_calls()[24..], ["+7007", "-7007"]);
    scratch.compile("new_forms.cpp", "program", "-DOWN_POOL");
    scratch.run("heapsmith record ./program and-throw");
    assert_eq!(scratch.marked_calls(), expected[12..]);
}

#[test]
fn new_is_recorded_in_a_plugin_of_a_c_program() {
    let scratch = Scratch::new();
    scratch.compile("new_forms.cpp", "plugin.so", "-shared -fPIC");
    scratch.run("heapsmith record /usr/bin/python3 -c 'import ctypes; exit(ctypes.CDLL(\"./plugin.so\").main(2, None))'");
    assert!(
        scratch
            .marked_calls()
            .ends_with(&["+7360/64", "-7360", "+7007", "-7007"].map(String::from))
    );
}

#[test]
fn calls_at_odd_moments_are_all_there() {
    let scratch = Scratch::new();
    scratch.compile("plugin.c", "first.so", "-shared -fPIC");
    scratch.compile("odd_moments.c", "program", "");
    assert_eq!(scratch.distance_from_valgrind("./program"), 0);
    let mut sizes = scratch.marked_calls();
    sizes.retain(|call| call.starts_with('+'));
    sizes.dedup();
    assert_eq!(sizes, ["+7001", "+7002", "+7003", "+7004", "+7005", "+7006"]);
}

#[test]
fn a_plugins_constructor_may_wait_for_a_thread_that_uses_new() {
    let scratch = Scratch::new();
    scratch.compile("reload.c", "program", "");
    scratch.compile("waiting_plugin.cpp", "plugin.so", "-shared -fPIC -Wl,-z,now");
    scratch.run("timeout -s KILL 60 heapsmith record ./program ./plugin.so");
    assert_eq!(scratch.marked_calls(), ["+7001", "-7001"]);
}

#[test]
fn recording_goes_on_after_a_longjmp_out_of_malloc() {
    let scratch = Scratch::new();
    scratch.compile("bump.c", "bump.so", "-O2 -shared -fPIC");
    scratch.compile("jumps.c", "program", "");
    scratch.run("heapsmith record env LD_PRELOAD=./bump.so ./program");
    let calls = scratch.marked_calls();
    assert_eq!(calls[..5], ["+7001", "-7001", "+7002z", "7002>7003", "-7003"]);
    assert_eq!(calls[5..], [["+7001", "-7001"].repeat(300), vec!["+7004", "-7004"]].concat());
    assert_eq!(scratch.calls("trace.hst").iter().filter(|call| *call == "-2").count(), 200_000);
    assert_eq!(scratch.info()["mappings"], 0);
}

#[test]
fn the_programs_own_mappings_are_recorded_and_the_allocators_are_not() {
    let scratch = Scratch::new();
    scratch.compile("mappings.c", "program", "-g");
    for library in ["", "libjemalloc.so.2", "libmimalloc.so"] {
        let message = scratch.run(&format!("LD_PRELOAD={library} heapsmith record ./program 2>&1"));
        assert!(message.contains("bypasses malloc"), "{message}");
        let mut calls = scratch.calls("trace.hst");
        calls.retain(|call| call.starts_with(char::is_alphabetic));
        assert_eq!(
            calls.join(", "),
            "map 8, split 2, split 1, unmap 1, remap 2 to 20, split 4, unmap 1, unmap 4, unmap 20, \
             reserve 100, split 1, unmap 1, map 1, unmap 1, unmap 99"
        );
        let info = scratch.info();
        assert_eq!([&info["mappings"], &info["peak_mapped_bytes"]], [3, 25 << 20]);
    }
    let text = scratch.run("heapsmith info trace.hst");
    assert!(
        text.contains("Most memory bypasses malloc") && text.contains("main (mappings.c:12)"),
        "{text}"
    );
}

#[test]
fn a_program_that_uses_slack_makes_the_same_calls_on_any_allocator() {
    let scratch = Scratch::new();
    scratch.compile("slack.c", "program", "");
    let growth = |options: &str, library: &str| {
        scratch.run(&format!("LD_PRELOAD={library} heapsmith record {options} ./program"));
        let calls = scratch.calls("trace.hst").into_iter();
        calls.filter(|call| call.contains('>')).collect::<Vec<_>>()
    };
    let steps = (1..1000).step_by(10).map(|size| format!("{size}>{}", size + 10));
    let expected: Vec<String> = steps.chain(["1001>300".into()]).collect();
    for library in ["", "libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so"] {
        assert_eq!(growth("", library), expected, "{library}");
        assert!(growth("--real-usable-size", library).len() < 70, "{library}");
    }
}
