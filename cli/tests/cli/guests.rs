//! Guests under QEMU: recording them, generating for them, and sizing their RAM.

use std::path::Path;

use serde_json::Value;

use crate::support::{Scratch, text};

const BOOT: &str = "\"$REPO/examples/unikernel/boot.sh\" -m 64 -pidfile qemu.pid -kernel guest.elf";
const BUILD: &str = "\"$REPO/examples/unikernel/build.sh\" guest.elf -Wall -Wextra -Werror";

/// With `tests/guests/scenes.c` as `guest.elf`.
fn scenes() -> Scratch {
    let scratch = Scratch::new();
    scratch.run(&format!(
        "heapsmith recorder --target freestanding -o kit
         {BUILD} -Ikit kit/heapsmith_guest.c \"$REPO/examples/unikernel/first_heap.c\" \"$REPO/cli/tests/guests/scenes.c\""
    ));
    scratch
}

fn record(options: &str, scene: &str) -> String {
    format!(
        "heapsmith record --tracer qemu {options} -- {BOOT} -name \"$PWD\" -append '{scene}' >console"
    )
}

/// The double of Unikraft with the recorder in `tracing`. The hooks are taken from the makefiles of
/// the libraries in the folder.
fn build_double(scratch: &Scratch, options: &str) {
    scratch.run(&format!(
        "{BUILD} {options} $(grep -oh -e '-D.*' -e '-Wl,.*' */Makefile.uk) -I\"$REPO/cli/tests/guests\" \
             \"$REPO\"/cli/tests/guests/uk_*.c tracing/glue.c"
    ));
}

fn info(scratch: &Scratch) -> Value {
    scratch.json("heapsmith info trace.hst --json")
}

pub fn assert_no_qemu_is_left(scratch: &Scratch) {
    let folder = scratch.run("printf %s \"$PWD\"");
    let is_ours = |process: &Path| {
        std::fs::read(process.join("cmdline")).is_ok_and(|line| text(&line).contains(&folder))
    };
    let mut processes = std::fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(processes.find(|process| is_ours(process)), None);
}

#[test]
fn sqlite_boots_on_bare_metal_with_its_generated_allocator() {
    let scratch = Scratch::new().with_sqlite_source();
    let printed =
        scratch.run("ROWS=4000 CFLAGS=-O0 \"$REPO/examples/unikernel/run.sh\" --rounds 2");
    assert!(printed.ends_with("the same answers on its generated allocator.\n"), "{printed}");
    let (mut state, mut customers, mut letters) = (2u32, std::collections::HashSet::new(), 0);
    for _ in 0..4000 {
        state = (state * 1103 + 12345) % 1_000_003;
        customers.insert(state % 5000);
        letters += 1 + state % 199;
    }
    assert_eq!(
        scratch.run("cat generated.answers"),
        format!("4000|{}|{letters}\nintegrity: ok\n", customers.len())
    );
    assert!(scratch.run("heapsmith info tuned/trace.hst").contains("sqlite3.c:"));
    let found = scratch.json("cat tuned/results.json");
    let ram = |index: usize| found["guest"]["results"][index]["least_ram_mib"].as_u64().unwrap();
    assert!(ram(1) <= ram(0) && printed.contains("instructions (emulated)"), "{printed}");
}

#[test]
fn both_channels_carry_every_call_of_a_guest_that_crashes() {
    let scratch = scenes();
    // The long scene goes several times round the ring.
    for (channel, scene, calls) in [("port", "aah", 2000), ("memory", "Aa", 101_000)] {
        scratch.run(&record(&format!("--channel {channel}"), scene));
        let info = info(&scratch);
        assert_eq!([&info["allocations"], &info["frees"]], [calls, calls], "{channel}");
        assert_eq!((&info["truncated"], &info["peak_live_bytes"]), (&false.into(), &106.into()));
        assert!(scratch.run("heapsmith info trace.hst").contains("churn"), "{channel}");
    }
    assert_eq!(scratch.run(&format!("{BOOT} -append am")), "there was room\n");
}

#[test]
fn a_guest_that_is_stopped_or_driven_leaves_a_whole_trace() {
    let scratch = scenes();
    let waiting = "grep -q waiting console";
    for channel in ["--channel port", "--channel memory"] {
        let stopped = |signal_and_target: &str| {
            format!(
                "{} & until {waiting}; do kill -0 $!; sleep 0.1; done; kill {signal_and_target}; wait",
                record(channel, "aw")
            )
        };
        let scripts = [
            stopped("-TERM $!"),
            stopped("-KILL $(cat qemu.pid)"),
            record(&format!("{channel} --ready '{waiting}' --drive 'touch driven'"), "aw")
                + "; rm driven",
        ];
        for script in scripts {
            scratch.run(&format!("rm -f trace.hst; : >console; {script}"));
            assert_eq!(info(&scratch)["frees"], 1000, "{script}");
            assert_no_qemu_is_left(&scratch);
        }
    }
}

#[test]
fn a_bad_guest_ends_with_the_reason_and_leaves_no_qemu() {
    let scratch = scenes();
    let cases = [
        (record("--patience 1", "w"), "reported nothing within 1s"),
        (record("--patience 1 --channel memory --drive true", "w"), "reported nothing within 1s"),
        (record("", ""), "ended without reporting anything"),
        (record("", "a").replace(" >", " -daemonize >"), "leave out -daemonize"),
        (record("", "gw"), "the guest wrote garbage"),
        (record("", "agw"), "trace.hst has its first 2000 calls"),
    ];
    for (script, cause) in cases {
        let output = scratch.output(&script);
        let message = text(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains(cause), "{script}\n{message}");
        assert_eq!(scratch.path("trace.hst").exists(), cause.contains("has its first"), "{script}");
        assert_no_qemu_is_left(&scratch);
    }
    let output = scratch.output(&format!("rm guest.elf; {}", record("", "a")));
    assert!(text(&output.stderr).contains("before the guest reported anything"));
    assert_eq!(info(&scratch)["frees"], 1000);
    scratch.refuses("heapsmith record --tracer qemu --channel memory qemu-system-x86_64", "add -m");
    scratch.refuses("heapsmith record --tracer qemu no-such-qemu", "no-such-qemu");
}

#[test]
fn the_least_ram_is_the_first_that_passes() {
    let scratch = scenes();
    let least_ram = |options: &str, scene: &str| {
        format!("heapsmith least-ram {options} -- {BOOT} -name \"$PWD\" -m 30 -append {scene}")
    };
    // The block takes 8 MiB, above an image that lies in the second.
    let found = scratch.json(&least_ram("--expect 'was room' --boots 2 --json", "m"));
    assert_eq!(found["least_ram_mib"], 10, "{found}");
    let boots = found["trials"].as_array().unwrap().iter().map(|trial| &trial["mib"]);
    assert_eq!(boots.collect::<Vec<_>>(), [30, 30, 15, 15, 7, 11, 11, 9, 10, 10]);
    let passes_once = least_ram("--check 'mkdir once' --boots 2 --patience 2", "w");
    let printed = text(&scratch.output(&passes_once).stderr);
    assert!(
        printed.contains("30 MiB: passed\nheapsmith: error: the guest does not pass"),
        "{printed}"
    );
    let found =
        scratch.json(&least_ram("--expect 'was room' --check true --patience 3 --json", "mw"));
    assert_eq!(found["least_ram_mib"], 10, "{found}");
    scratch.refuses(
        &least_ram("--check no-such-client --patience 1", "w"),
        "no-such-client: not found",
    );
    scratch.refuses(&least_ram("--expect room", "m -daemonize"), "leave out -daemonize");
    scratch
        .refuses(&least_ram("--expect never", "m"), "the guest's last line was \"there was room\"");
    scratch.refuses(
        &least_ram("--check false --patience 1", "w"),
        "the check had not succeeded after 1s",
    );
    assert_no_qemu_is_left(&scratch);
}

#[test]
fn both_unikraft_libraries_work_on_a_double_of_uk_alloc() {
    let scratch = Scratch::new();
    scratch.run(
        "heapsmith synth \"$REPO/traces/redis.hst\" --target unikraft -o heap
         heapsmith recorder --target unikraft -o tracing",
    );
    scratch.refuses("heapsmith recorder --target unikraft -o heap", "a folder of its own");
    scratch.refuses(
        "heapsmith synth heap/design.toml --target unikraft -o tracing",
        "a folder of its own",
    );
    scratch.run("mkdir own; echo mine | tee own/README.md >own/glue.c");
    for command in ["recorder", "synth heap/design.toml"] {
        scratch.refuses(
            &format!("heapsmith {command} --target unikraft -o own"),
            "a folder of its own",
        );
    }
    scratch.run("rm -r own; heapsmith synth heap/design.toml --target freestanding -o copy");
    assert!(scratch.run("cat copy/design.toml").contains("target = \"freestanding\""));
    scratch.refuses("heapsmith synth heap/design.toml -o heap", "an allocator for Unikraft");
    let configurations = [
        ("-DDOUBLE_OF_0_17 -DCONFIG_PAGING -DCONFIG_HAVE_SMP", "--channel memory"),
        ("-DCONFIG_LIBUKALLOC_IFSTATS -DCONFIG_HAVE_SMP", ""),
        ("-DCONFIG_LIBHEAPSMITH_BOUNDED_TIME -DCONFIG_LIBUKPAGING", "--channel memory"),
    ];
    let build = |options: &str| build_double(&scratch, &format!("{options} heap/glue.c"));
    for (options, channel) in configurations {
        build(options);
        scratch.run(&record(channel, "sef"));
        assert_eq!(scratch.run("cat console"), "all held\n", "{options}");
        let info = info(&scratch);
        let counts =
            ["allocations", "reallocations", "frees", "unknown_blocks"].map(|field| &info[field]);
        // Each round has two runs of pages, one more from a split, and four that shrink.
        assert_eq!(counts, [6 + 400 * 3, 1 + 400 * 4, 6 + 400 * 3, 0], "{options}");
    }
    assert!(scratch.run("heapsmith info trace.hst").contains("make_buffer"));
    scratch.run(&record("", "sf"));
    assert_eq!(info(&scratch)["peak_live_bytes"], 1200 * 4096);
    scratch.run("heapsmith synth trace.hst --target freestanding -o own");

    // Only a design with marks defines all that the libraries export.
    scratch.run(
        r#"printf '[[groups]]\nname = "g"\nhot = true\ncontexts = [{ bytes = 0, calls = [%s] }]' \
               '{ function = "f", file = "f.c", line = 1 }' >>heap/design.toml
           heapsmith synth heap/design.toml --target unikraft -o heap"#,
    );
    build("");
    scratch
        .run("for name in $(cat */exportsyms.uk); do nm guest.elf | grep \" [BTW] $name$\"; done");
    assert_eq!(scratch.run(&format!("{BOOT} -append ef")), "all held\n");

    scratch.run("heapsmith synth \"$REPO/traces/redis.hst\" --harden --target unikraft -o heap");
    build("");
    let console = scratch.run(&format!("{BOOT} -append efpt"));
    assert_eq!(console, "pages\ndouble or invalid free\n");
}

/// With the recorder, and an allocator that has no pages of its own.
fn recorded_double(options: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.run("heapsmith recorder --target unikraft -o tracing");
    build_double(&scratch, &format!("{options} \"$REPO/cli/tests/guests/other_heap.c\""));
    scratch
}

#[test]
fn the_recorder_adds_no_hook_that_the_heap_lacks() {
    for (options, console, calls) in [("-DDOUBLE_OF_0_17", "pages", 601), ("", "no pages", 600)] {
        let scratch = recorded_double(options);
        scratch.run(&record("", "scp"));
        assert_eq!(scratch.run("cat console"), format!("{console}\nall held\n"));
        let info = info(&scratch);
        assert_eq!([&info["allocations"], &info["frees"]], [calls, calls]);
    }
}

#[test]
fn a_trace_that_missed_the_guests_program_yields_no_design_and_no_pass() {
    let (native, loader) =
        (recorded_double(""), recorded_double("-DCONFIG_LIBELF -DCONFIG_LIBSYSCALL_SHIM_HANDLER"));
    // Each has enough calls, but not of the program.
    for (scratch, scene, status, missed, cause) in [
        (&native, "c", 1, "never_started", "before its program started"),
        (&native, "csp", 0, "only_boot", "hardly any calls after the boot"),
        (&loader, "sc", 1, "only_loader", "the guest is an ELF loader"),
    ] {
        let output = scratch.output(&record("", scene));
        let message = text(&output.stderr);
        assert!(output.status.code() == Some(status) && message.contains(cause), "{message}");
        assert_eq!(info(scratch)["missed"], missed);
        scratch.run("heapsmith export trace.hst >text; heapsmith import text -o passed-on.hst");
        for command in [
            "synth passed-on.hst --target unikraft -o none",
            "synth \"$REPO/traces/redis.hst\" --held-out trace.hst -o none",
            "check \"$REPO/examples/builds/c/design.toml\" trace.hst",
        ] {
            scratch.refuses(&format!("heapsmith {command}"), cause);
        }
        assert!(!scratch.path("none").exists());
    }
}

#[test]
fn synth_tells_a_heap_size_that_is_enough_and_not_much_more() {
    let scratch = Scratch::new();
    scratch.fill_trace("fill.hst", 10_000, 1100);
    let told_kib = |inputs: &str| -> u32 {
        let printed = scratch.run(&format!(
            "CC=aarch64-linux-gnu-gcc heapsmith synth {inputs} --target freestanding -o heap"
        ));
        printed.split_once("a heap of ").unwrap().1.split(' ').next().unwrap().parse().unwrap()
    };
    let kib = told_kib("fill.hst");
    assert_eq!(told_kib("heap/design.toml fill.hst"), kib);
    scratch.run("cc -Iheap \"$REPO/cli/tests/guests/fill_heap.c\" heap/heapsmith_alloc.c -o fill");
    let fits =
        |percent: u32| scratch.output(&format!("./fill {}", kib * percent / 100)).status.success();
    assert_eq!([100, 90, 87].map(fits), [true, true, false]);

    scratch.fill_trace("huge.hst", 1, 3 << 30);
    scratch.refuses("heapsmith synth huge.hst --target unikraft -o none", "2 GiB or more");
    assert!(!scratch.path("none").exists());
}
