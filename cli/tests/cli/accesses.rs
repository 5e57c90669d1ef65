//! Both access tracers, on programs whose accesses are known.

use std::collections::HashMap;

use crate::processes::check_threads;
use crate::support::Scratch;
use crate::traces::{number, top_site};

pub const TRACERS: [&str; 2] = ["dynamorio", "llvm"];

impl Scratch {
    /// Builds `tests/programs/SOURCE` as `program`, as this tracer needs it.
    pub fn build_for(&self, tracer: &str, source: &str, flags: &str) {
        let driver = if source.ends_with(".cpp") { "c++ -std=c++17" } else { "cc" };
        let wrapper = if tracer == "llvm" { "heapsmith" } else { "" };
        self.run(&format!("{wrapper} {driver} -g -O1 -fno-builtin -pthread {flags} \"$REPO/cli/tests/programs/{source}\" -o program"));
    }

    /// The accesses to each object of `trace.hst`, by its first size, as (kind, offset, size).
    fn accesses_by_size(&self) -> HashMap<u64, Vec<(char, u64, u64)>> {
        let (mut first_sizes, mut found) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for line in self.run("heapsmith export trace.hst").lines() {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["malloc" | "calloc", _, object, size, _] => {
                    first_sizes.insert(object.to_owned(), size.parse().unwrap());
                }
                [kind @ ("read" | "write"), _, object, size, offset] if object != "-" => {
                    let access = (
                        kind.chars().next().unwrap(),
                        offset.parse().unwrap(),
                        size.parse().unwrap(),
                    );
                    found.entry(first_sizes[object]).or_default().push(access);
                }
                _ => {}
            }
        }
        found
    }
}

fn check_touches(scratch: &Scratch, tracer: &str) {
    scratch.run(&format!("./program; heapsmith record --tracer {tracer} --accesses all ./program"));
    let found = scratch.accesses_by_size();
    assert_eq!(
        found[&7001],
        [('w', 5, 1), ('r', 5, 1), ('w', 64, 8), ('w', 128, 4), ('w', 600_000, 1)]
    );
    for (object, kind, bytes) in
        [(7002, 'w', 100), (7002, 'r', 7000), (7003, 'w', 7000), (7003, 'r', 101)]
    {
        let ranges = || {
            found[&object]
                .iter()
                .filter(|access| access.0 == kind)
                .map(|&(_, offset, size)| offset..offset + size)
        };
        assert!(
            (0..bytes).all(|byte| ranges().any(|range| range.contains(&byte))),
            "{object} {kind}"
        );
        // The library's vector code overlaps its pieces and reads ahead.
        let (total, slack) =
            (ranges().flatten().count() as u64, if tracer == "llvm" { 0 } else { 600 });
        assert!(total <= bytes + slack, "{object} {kind} {total}");
    }
}

#[test]
fn dynamorio_sees_each_access_of_a_dynamic_or_static_program() {
    let scratch = Scratch::new();
    for flags in ["", "-no-pie", "-static", "-static-pie", "-l:libjemalloc.so.2"] {
        scratch.build_for("dynamorio", "touches.c", &format!("-Wl,--no-as-needed {flags}"));
        check_touches(&scratch, "dynamorio");
        assert!(scratch.stacks_of(7001)[0].starts_with("main "), "{flags}");
    }
    scratch.build_for("dynamorio", "sites.c", "-static");
    scratch.run("heapsmith record --accesses sampled ./program");
    assert_eq!(top_site(&scratch.info(), "calls"), "chatty");
}

#[test]
fn dynamorios_loader_is_told_where_glibc_keeps_its_tls_fields() {
    let scratch = Scratch::new();
    scratch.compile("tls_fields.c", "tls_fields", "");
    scratch.run("./tls_fields");
}

#[test]
fn llvm_sees_each_access_once_however_the_program_is_built() {
    let scratch = Scratch::new();
    let intrinsics = "-D'memcpy=__builtin_memcpy' -D'memset=__builtin_memset' -include string.h -w";
    for flags in ["", "-O0", "-O3 -fno-pic -no-pie", "-O2 -D_FORTIFY_SOURCE=2", intrinsics] {
        scratch.build_for("llvm", "touches.c", flags);
        check_touches(&scratch, "llvm");
    }
    scratch.run("echo 'int x;' >x.c; heapsmith cc -Werror -E x.c; heapsmith cc -Werror -c x.c; heapsmith cc -Werror -shared x.o");
}

#[test]
fn a_library_with_much_thread_local_storage_still_loads() {
    Scratch::new().run(
        "echo '__thread char big[65536]; int bump(int at) { return ++big[at]; }' >big.c
         heapsmith cc -O2 -fPIC -shared big.c -o big.so
         heapsmith record --tracer llvm /usr/bin/python3 -Sc 'import ctypes; assert ctypes.CDLL(\"./big.so\").bump(5) == 1'",
    );
}

#[test]
fn both_give_the_calls_that_the_preload_gives() {
    let scratch = Scratch::new();
    for tracer in TRACERS {
        for (source, arguments) in [
            ("entry_points.c", "kill"),
            ("entry_points.c", "closefrom"),
            ("new_forms.cpp", "fail"),
            ("exceptions.cpp", ""),
            ("slack.c", ""),
            ("mappings.c", ""),
        ] {
            scratch.build_for(
                tracer,
                source,
                if source.ends_with("pp") { "-fsized-deallocation" } else { "" },
            );
            let calls = |options: &str| {
                scratch.run(&format!("rm -f trace.hst; heapsmith record {options} ./program {arguments} || test $? = 137"));
                let mut calls = scratch.calls("trace.hst");
                if source == "exceptions.cpp" {
                    // Its threads race, and the preload makes each one's table of TLS longer.
                    calls.retain(|call| !call.ends_with('z'));
                    calls.sort();
                }
                calls
            };
            assert!(calls(&format!("--tracer {tracer}")) == calls(""), "{tracer} {source}");
        }
    }
}

#[test]
fn under_dynamorio_a_timer_still_reaches_a_busy_loop_and_may_jump_out_of_malloc() {
    let scratch = Scratch::new();
    scratch.compile("bump.c", "bump.so", "-O2 -shared -fPIC");
    scratch.compile("jumps.c", "program", "");
    scratch.run("timeout -s KILL 120 heapsmith record --tracer dynamorio env LD_PRELOAD=./bump.so ./program");
    // The handler's own calls pass for the allocator's when it interrupts that.
    let calls: Vec<_> =
        scratch.marked_calls().into_iter().filter(|call| !call.ends_with("7001")).collect();
    assert_eq!(calls, ["+7002z", "7002>7003", "-7003", "+7004", "-7004"]);
}

#[test]
fn both_follow_threads_forks_and_scripts() {
    for tracer in TRACERS {
        let scratch = Scratch::new();
        scratch.build_for(tracer, "threads.c", "");
        scratch.run(&format!("printf '#!/bin/sh\\nenv -i ./program\\n' >script; chmod +x script; heapsmith record --tracer {tracer} ./script"));
        check_threads(&scratch);
        let info = scratch.info();
        assert!(number(&info["accesses"]) >= 400_000 && info["tracer"] == tracer, "{info}");
    }
}

#[test]
fn dynamorio_records_a_program_whose_symbols_take_long_to_read() {
    let scratch = Scratch::new();
    scratch.run("seq 400000 | sed 's/.*/.type f&, @function; f&: ret/' >names.s");
    scratch.build_for("dynamorio", "chase.c", "-Wa,--noexecstack names.s");
    scratch.run("heapsmith record --tracer dynamorio --accesses all ./program 1");
    assert_eq!(scratch.info()["allocations"], 20_000);
}

#[test]
fn a_sampled_trace_keeps_every_call_and_counts_what_it_skips() {
    let scratch = Scratch::new();
    for tracer in TRACERS {
        scratch.build_for(tracer, "chase.c", "-DNODES=2000");
        let [all, sampled] = ["all", "sampled"].map(|accesses| {
            scratch.run(&format!(
                "heapsmith record --tracer {tracer} --accesses {accesses} ./program 7000"
            ));
            let result =
                scratch
                    .json("heapsmith compare trace.hst --allocators tlsf --machine generic --json")
                    ["results"][0]
                    .clone();
            (scratch.info(), result)
        });
        assert_eq!(
            [&all.0["allocations"], &all.0["skipped_accesses"]],
            [&sampled.0["allocations"], &0.into()]
        );
        assert!(number(&sampled.0["accesses"]) * 2 < number(&all.0["accesses"]));
        for figure in ["accesses", "l1d_misses"] {
            let ratio = number(&sampled.1[figure]) as f64 / number(&all.1[figure]) as f64;
            assert!((ratio - 1.0).abs() < 0.02, "{tracer} {figure} {ratio}");
        }
        assert_eq!(
            [&all.1["object_accesses"], &sampled.1["object_accesses"]],
            ["recorded", "sampled"]
        );
        let off_by = number(&sampled.1["l1d_misses"]).abs_diff(number(&all.1["l1d_misses"]));
        assert!(
            all.1["sampling_error"].is_null()
                && number(&sampled.1["sampling_error"]["l1d_misses"]) > off_by
        );
    }
}

#[test]
fn what_cannot_be_traced_is_refused_with_advice() {
    let scratch = Scratch::new();
    scratch.compile("touches.c", "plain", "");
    scratch.compile("touches.c", "stripped", "-static -s");
    let cases = [
        ("heapsmith record --tracer llvm ./plain", "build it with CC='heapsmith cc'"),
        ("heapsmith record --tracer dynamorio ./stripped", "has no symbol for malloc"),
        ("heapsmith record --tracer dynamorio ./missing", "cannot run `./missing`"),
        ("heapsmith record --tracer preload --accesses all ./plain", "cannot see accesses"),
        (
            "DYNAMORIO_HOME=. heapsmith record --accesses all ./plain",
            "has no lib64/release/libdynamorio.so",
        ),
        ("HEAPSMITH_CLANG=no-such heapsmith cc x.c", "apt install clang llvm-dev"),
    ];
    cases.into_iter().for_each(|(command, cause)| scratch.refuses(command, cause));
    assert_eq!(scratch.run("ls"), "plain\nstripped\n");
}

#[test]
fn doctor_says_what_is_missing_and_the_rest_works_without_it() {
    let scratch = Scratch::new();
    let report = scratch.run("heapsmith doctor --build");
    assert!(
        report.contains("dynamorio  ready")
            && report.contains("llvm       ready")
            && !report.contains("missing"),
        "{report}"
    );
    let bare = "program=$(command -v heapsmith); export XDG_CACHE_HOME=$PWD PATH=/nowhere DYNAMORIO_HOME=;";
    let report = scratch.run(&format!("{bare} $program doctor"));
    assert!(
        report.contains("apt install cargo cmake") && report.contains("apt install clang"),
        "{report}"
    );
    scratch.run(&format!(
        "{bare} $program record /bin/ls; $program compare trace.hst --allocators glibc"
    ));
}

#[test]
fn dynamorio_home_names_another_copy() {
    let scratch = Scratch::new();
    let report = scratch.run("heapsmith doctor --build");
    let home = report.lines().find_map(|line| line.split_once("ready, in ")).unwrap().1;
    scratch.run(&format!("cp -r '{home}' 'my copy'; XDG_CACHE_HOME=\"$PWD/a cache\" DYNAMORIO_HOME='my copy' heapsmith record --accesses all ls"));
    scratch.refuses(
        "cp --remove-destination /bin/false 'my copy/lib64/release/libdynamorio.so'
         XDG_CACHE_HOME=\"$PWD/a cache\" DYNAMORIO_HOME='my copy' heapsmith record --accesses all ls",
        "cannot run even an idle shell",
    );
    assert!(
        number(&scratch.info()["accesses"]) > 0
            && !scratch.run("ls 'a cache/heapsmith'").contains("dynamorio")
    );
}

#[test]
fn a_thread_that_waits_for_any_signal_does_not_get_those_of_dynamorio() {
    let scratch = Scratch::new();
    scratch.build_for("dynamorio", "signal_thread.c", "");
    scratch.run("timeout -s KILL 60 heapsmith record --accesses all ./program");
}
