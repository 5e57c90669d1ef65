//! `tune --tracer qemu`.

use serde_json::Value;

use crate::guests::assert_no_qemu_is_left;
use crate::support::{Scratch, text};

const BUILD: &str =
    r#"'"$REPO/examples/unikernel/build-on-heap.sh" guest.elf "$REPO/cli/tests/guests/worker.c"'"#;
const BOOT: &str = r#""$REPO/examples/unikernel/boot.sh" -name "$PWD" -m 16 -kernel guest.elf"#;

fn tune(build: &str, options: &str, steps: &str) -> String {
    format!(
        "heapsmith tune --tracer qemu --build {build} {options} -o tuned -- {BOOT} -append {steps}"
    )
}

fn both(found: &Value, path: &str) -> [f64; 2] {
    [0, 1].map(|index| {
        let figure = found["guest"]["results"][index].pointer(path);
        figure.and_then(Value::as_f64).unwrap_or_else(|| panic!("{path} in {found:#}"))
    })
}

#[test]
fn it_counts_instructions_exactly_and_finds_the_smaller_image() {
    let scratch = Scratch::new();
    let options = "--expect 'all fitted' --metric 'score (.*)' --rounds 2 --json";
    // It knows nothing of the library, and finds an image that seems up to date.
    scratch.run(&format!(
        "printf 'guest.elf: Makefile\\n\\t%s\\n' {} >Makefile; touch guest.elf",
        BUILD.replace("$REPO", "$(REPO)")
    ));
    let command = tune("make", options, "sfxw -device isa-debug-exit");
    let found = scratch.json(&format!(
        "touch log; {command} 2>log &
         until grep -q 4/5 log; do kill -0 $!; sleep 0.02; done
         kill $!; wait $! || cp tuned/unfinished/trace.hst tuned/unfinished/heapsmith_alloc.c .
         {command} 2>log; grep -q 'cut short' log; cmp trace.hst tuned/trace.hst; test ! -e tuned/unfinished"
    ));
    assert_eq!(found, scratch.json("cat tuned/results.json"));
    assert_eq!(
        [&found["guest"]["unit"], &found["guest"]["target"]],
        ["instructions", "freestanding"]
    );
    // The blocks take 8.8 MiB and 4.5, above an image that lies in the second.
    assert_eq!(both(&found, "/least_ram_mib"), [11.0, 6.0]);
    assert!((9900.0..10_500.0).contains(&both(&found, "/least_ram_kib")[0]), "{found:#}");
    assert_eq!(found["verdict"]["use"], "generated");
    assert!(both(&found, "/metric/mean").iter().all(|mean| mean.round() == 1234.0));
    // The loop has ten million, and the firmware's several million are not counted.
    assert!(
        both(&found, "/workload/mean").iter().all(|count| (10.02e6..10.8e6).contains(count)),
        "{found:#}"
    );
    assert!(
        both(&found, "/boot/mean").iter().all(|count| (10e3..20e3).contains(count)),
        "{found:#}"
    );
    assert_eq!(both(&found, "/boot/samples/0"), both(&found, "/boot/samples/1"));
    assert!(scratch.run("cat tuned/report.html").contains("workload, instructions (emulated)"));
    assert_no_qemu_is_left(&scratch);

    // The line that it gives builds the image that was measured.
    let line = found["verdict"]["build_line"].as_str().unwrap();
    let code = "objcopy -O binary -j .text -j .rodata guest.elf";
    scratch
        .run(&format!("{code} measured; rm guest.elf; {line}; {code} again; cmp measured again"));
    assert_eq!(
        scratch.json("heapsmith check tuned/design.toml tuned/trace.hst --json")["stale"],
        false
    );
}

#[test]
fn a_server_is_counted_only_while_its_client_runs() {
    let scratch = Scratch::new();
    scratch.run(
        r#"cat >client <<'END'
import os, socket
server = socket.create_connection(("127.0.0.1", int(os.environ["PORT"])), timeout=20)
server.sendall(b"?")
print("served", {b"y": 77}[server.recv(1)])
END"#,
    );
    let options =
        "--drive 'python3 client' --expect served --metric 'served (.*)' --rounds 2 --json";
    let line = "-m 12 -serial tcp:127.0.0.1:$PORT,server=on,wait=off";
    let found = scratch.json(&tune(BUILD, options, &format!("sssrw {line}")));
    assert_eq!(both(&found, "/least_ram_mib"), [11.0, 6.0]);
    assert!(both(&found, "/metric/mean").iter().all(|mean| mean.round() == 77.0));
    // It spins once for the client, and three times before.
    assert!(
        both(&found, "/workload/mean").iter().all(|count| (10e6..11e6).contains(count)),
        "{found:#}"
    );
    assert_no_qemu_is_left(&scratch);
}

/// The guest prints its initrd, which has what a program printed on Linux with the library preloaded.
#[test]
fn an_elf_loader_gets_a_library_for_its_initrd_that_is_shown_to_take_over() {
    let scratch = Scratch::new();
    scratch.run(&format!(
        r#"{} -DLIBRARY='"appelfloader"'
cat >pack <<'END'
library=${{HEAPSMITH_LIBRARY:+$HEAPSMITH_LIBRARY/libheapsmith_alloc.so}}
LD_PRELOAD="$1 $library" /bin/echo "score 1${{library:+0}}" >root 2>&1
END"#,
        BUILD.trim_matches('\'')
    ));
    let options = r#"--train "$REPO/traces/sqlite.hst" --expect score"#;
    let steps = "iw -m 4 -initrd root";
    for (script, cause) in [
        (tune("'sh pack'", "--expect score", steps), "give the trace with --train"),
        (tune("'sh pack libc.so.6'", options, steps), "does not take over"),
    ] {
        let message = text(&scratch.output(&script).stderr);
        assert!(message.contains(cause) && !scratch.path("tuned").exists(), "{message}");
    }

    let options = format!("{options} --metric 'score (.*)' --rounds 2 --alignment 8 --json");
    let found = scratch.json(&tune("'sh pack'", &options, &steps.replace('w', "")));
    assert_eq!(
        (&found["guest"]["target"], &found["held_out"]),
        (&"elf-loader".into(), &Value::Null)
    );
    assert_eq!(both(&found, "/metric/mean").map(f64::round), [1.0, 10.0]);
    let [own, generated] = both(&found, "/image_bytes");
    assert_eq!((generated - own, &*scratch.run("cat root")), (1.0, "score 10\n"));
    let design = scratch.run("cat tuned/design.toml");
    assert!(design.contains("arenas = 1\n") && design.contains("alignment = 8\n"), "{design}");
    scratch.run("heapsmith check tuned/design.toml tuned/trace.hst");
    scratch.run("heapsmith synth tuned/design.toml -o tuned");
    assert!(!scratch.run("nm -D tuned/libheapsmith_alloc.so").contains("mremap"));
}

#[test]
fn an_aarch64_guest_is_recorded_and_tuned() {
    let scratch = Scratch::new();
    let build = r#"'"$REPO/cli/tests/guests/aarch64/build.sh"'"#;
    let boot = "qemu-system-aarch64 -accel tcg -M virt -cpu max -nodefaults -display none -serial stdio \
                -name \"$PWD\" -m 16 -kernel guest.elf";
    let found = scratch.json(&format!(
        "heapsmith tune --tracer qemu --build {build} --expect 'all fitted' --rounds 2 --json -o tuned -- {boot}"
    ));
    // The blocks take 8.8 MiB and 4.5, above an image that lies in the third.
    assert_eq!(both(&found, "/least_ram_mib"), [11.0, 7.0]);
    assert!(both(&found, "/boot/mean").iter().all(|count| *count < 20e3), "{found:#}");
    // They go several times round the ring.
    let info = scratch.json("heapsmith info tuned/trace.hst --json");
    assert_eq!([&info["allocations"], &info["frees"]], [54_500, 50_000]);
    // Its return addresses are signed.
    assert!(scratch.run("heapsmith info tuned/trace.hst").contains("churn (guest.c:"));

    scratch
        .refuses(&format!("heapsmith record --tracer qemu -- {boot}"), "has the tracing library");
    let alone = format!(
        "heapsmith recorder --target freestanding -o kit >/dev/null
         HEAPSMITH_LIBRARY=kit sh -c {build}; timeout 60 {boot}"
    );
    assert_eq!(scratch.run(&alone), "all fitted\n");
    assert_no_qemu_is_left(&scratch);
}

#[test]
fn pools_need_a_build_with_their_marks() {
    let scratch = Scratch::new();
    let options = "--expect 'all fitted' --pool fill --rounds 2";
    let message = text(&scratch.output(&tune(BUILD, options, "of")).stderr);
    assert!(message.contains("nothing was compiled with their marks"), "{message}");

    let marks = "$HEAPSMITH_LIBRARY/heapsmith_marks.txt";
    let build =
        format!("'[ ! -f {marks} ] || export CC=\"heapsmith cc --marks {marks}\"; '{BUILD}");
    let printed = scratch.run(&tune(&build, options, "of"));
    assert!(printed.contains("The pool for fill takes 100.0%"), "{printed}");
    // Unikraft would make a definition local to its library.
    let symbols = scratch.run(
        r#"heapsmith cc --marks tuned/heapsmith_marks.txt -I"$REPO/examples/unikernel" -c "$REPO/cli/tests/guests/worker.c"
           nm worker.o"#,
    );
    assert!(symbols.contains("U heapsmith_marks"), "{symbols}");
}

#[test]
fn a_wrong_answer_on_the_generated_allocator_is_flagged() {
    let scratch = Scratch::new();
    let output = scratch.output(&tune(BUILD, "--expect 'all fitted'", "n"));
    let printed = text(&output.stdout);
    assert_eq!(output.status.code(), Some(4), "{printed}{}", text(&output.stderr));
    assert!(
        printed.contains("Do not use the generated allocator") && printed.contains(r#""wrong""#)
    );
    assert!(!printed.contains("passed when booted again"), "{printed}");
    let verdict = &scratch.json("cat tuned/results.json")["verdict"];
    assert!(verdict["use"] == "current" && verdict["build_line"].is_null(), "{verdict}");
}

#[test]
fn a_bad_build_or_guest_ends_with_the_reason_and_writes_nothing() {
    let scratch = Scratch::new();
    let ignoring = |name: &str| {
        let script = BUILD.trim_matches('\'');
        format!("'case $HEAPSMITH_LIBRARY in *{name}) unset HEAPSMITH_LIBRARY;; esac; {script}'")
    };
    let answer = "--expect 'all fitted'";
    let cases = [
        (tune("true", answer, "f"), "cannot read guest.elf"),
        (
            tune("'echo no rule; false'", answer, "f"),
            "without a library (exit status: 1)\n    no rule",
        ),
        (tune(BUILD, "--expect never", "f"), "the guest's last line was \"score 1,234\""),
        (tune(BUILD, "--expect never --patience 1", "w"), "had not appeared after 1s"),
        (tune(BUILD, answer, "f -no-such-option"), "invalid option"),
        (tune(BUILD, "--expect fitted --metric absent", "f"), "--metric matches nothing"),
        // It gets as far as the recorder, so it has read the metric.
        (
            tune(&ignoring("recorder"), "--expect fitted --metric 'late (.*)'", "fl"),
            "built with the recorder in $HEAPSMITH_LIBRARY",
        ),
        (tune(&ignoring("allocator"), answer, "f"), "does not have the generated allocator"),
        (tune("'cc tuned/heapsmith_alloc.c'", answer, "f"), "which the command itself uses"),
        (
            tune(BUILD, "--expect 'all fitted' --patience 5", "f")
                .replace("guest.elf \"", "guest.elf ${HEAPSMITH_LIBRARY:+-DHANGS} \""),
            "did not pass in time",
        ),
        (tune(BUILD, answer, "f").replace("-kernel", "-bios"), "add -kernel FILE"),
    ];
    for (script, cause) in cases {
        let output = scratch.output(&script);
        let message = text(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains(cause), "{script}\n{message}");
        assert!(!scratch.path("tuned/trace.hst").exists());
        assert_no_qemu_is_left(&scratch);
    }
    for options in ["", "--expect ''", "--expect a --accesses all"] {
        assert_eq!(scratch.output(&tune("true", options, "f")).status.code(), Some(2), "{options}");
    }
}
