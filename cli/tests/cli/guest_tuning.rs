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
    let found = scratch.json(&tune("make", options, "sfxw -device isa-debug-exit"));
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
        (tune(&ignoring("recorder"), answer, "f"), "built with the recorder in $HEAPSMITH_LIBRARY"),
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
