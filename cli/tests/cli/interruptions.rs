//! Signals, a dead heapsmith and a full disk: the program goes on, and what was recorded opens.

use crate::support::{Scratch, text};
use crate::traces::{number, top_site};

fn with_churn() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("churn.c", "program", "");
    scratch
}

fn calls(scratch: &Scratch) -> (u64, bool) {
    let info = scratch.info();
    (number(&info["allocations"]) + number(&info["frees"]), info["truncated"] == true)
}

#[test]
fn a_signal_to_heapsmith_ends_the_program_and_leaves_a_good_trace() {
    let scratch = Scratch::new();
    let status =
        scratch.run("heapsmith record -- perl -e 'kill TERM, getppid; sleep 100' || echo $?");
    assert_eq!(status, "143\n");
    assert!(matches!(calls(&scratch), (100.., false)));
}

#[test]
fn a_signal_to_the_whole_group_reaches_the_program_once() {
    let counter = "$SIG{INT} = sub { $n++ }; kill INT, -getpgrp; select undef, undef, undef, 0.1 for 1..8; print $n";
    assert_eq!(Scratch::new().run(&format!("setsid -w heapsmith record perl -e '{counter}'")), "1");
}

#[test]
fn ctrl_c_on_a_terminal_leaves_a_good_trace_of_a_program_behind_a_wrapper() {
    let scratch = with_churn();
    // `script` provides the terminal, which turns the byte 3 into SIGINT.
    let status = scratch.run(
        "(until test -e waiting; do sleep 0.05; done; printf '\\3'; until test -e ended; do sleep 0.05; done) |
         { script -qec \"exec heapsmith record sh -c './program 300000 waiting; true'\" /dev/null >log || echo $?; touch ended; }",
    );
    assert_eq!((status.as_str(), calls(&scratch)), ("130\n", (300_000, false)));
}

#[test]
fn if_heapsmith_is_killed_the_program_goes_on_and_the_output_opens() {
    let scratch = with_churn();
    scratch.run("echo earlier >trace.hst");
    // Its parent does not reap it, so that it stays as a zombie while the program runs.
    let output = scratch.run(
        "mkfifo out
         TMPDIR=$PWD sh -c 'heapsmith record ./program 300000 waiting >out & echo $! >pid; exec sleep 500' >/dev/null 2>&1 &
         trap \"kill $!\" EXIT
         exec <out
         until heapsmith info trace.hst --json 2>&1 | grep >/dev/null '\"frees\": 133'; do sleep 0.1; done
         until test -e waiting; do sleep 0.1; done
         kill -KILL $(cat pid); rm waiting; cat",
    );
    assert_eq!(output, "done\n");
    assert!(matches!(calls(&scratch), (299_000..600_000, true)));
    assert_eq!(top_site(&scratch.info(), "calls"), "churn");
    assert_eq!(scratch.run("cat trace.old.hst"), "earlier\n");
}

#[test]
fn if_the_trace_cannot_grow_the_program_goes_on_and_the_output_opens() {
    let scratch = with_churn();
    let output = scratch.output(
        "echo earlier >trace.hst; prlimit --fsize=1500000 heapsmith record ./program 5000000",
    );
    let message = text(&output.stderr);
    assert_eq!(
        (output.status.code(), text(&output.stdout).as_str()),
        (Some(1), "done\n"),
        "{message}"
    );
    let (kept, truncated) = calls(&scratch);
    assert!(truncated && kept > 100_000, "{kept}");
    assert!(
        message.contains("File too large") && message.contains(&format!("its first {kept} calls")),
        "{message}"
    );
    assert_eq!(scratch.run("cat trace.old.hst"), "earlier\n");
}

#[test]
fn a_process_with_little_room_gets_a_small_ring_and_one_with_none_is_reported() {
    let scratch = with_churn();
    scratch.run("heapsmith record prlimit --fsize=30000 ./program 100000");
    assert_eq!(calls(&scratch), (100_000, false));
    let output = scratch.run("heapsmith record prlimit --fsize=1000 ./program 100000 2>&1");
    assert!(output.starts_with("done") && output.contains("1 went unrecorded"), "{output}");
}

#[test]
fn an_interrupted_command_leaves_no_process_temporary_file_or_partial_output() {
    // Like gcc's assembler, it makes its file again after the request to stop.
    let compiler =
        "trap 'touch $TMPDIR/object; exit' TERM INT; touch $TMPDIR/object ready; sleep 300 & wait";
    let cases = [
        ("tune -o out --allocators tlsf sh -c 'seq 9999 | sort'", "test -e ready"),
        ("synth \"$REPO/examples/builds/c/design.toml\" -o out", "test -e ready"),
        (
            "generate bulk --threads 1 --count 1000 --rounds 1000000 -o out",
            "ls | grep >/dev/null partial",
        ),
        (
            "record -o kept.hst sh -c 'setsid sleep 300 & touch ready; exec sleep 300'",
            "test -e ready",
        ),
    ];
    // A terminal signals the whole process group.
    for ((arguments, sign), whom) in cases.into_iter().zip(["", "-", "-", ""]) {
        let scratch = Scratch::new();
        std::fs::write(scratch.path("compiler"), compiler).unwrap();
        let status = scratch.run(&format!(
            "mkdir tmp; export TMPDIR=$PWD/tmp CC=./cc HOSTCC=./cc
             (echo '#!/bin/sh'; cat compiler) >cc; chmod +x cc
             setsid env --default-signal heapsmith {arguments} >/dev/null 2>&1 &
             until {sign}; do kill -0 $!; sleep 0.02; done
             kill -INT {whom}$!; wait $! || kill -l $?"
        ));
        assert_eq!((status.trim(), scratch.processes()), ("INT", 0), "{arguments}");
        // What `tune` has recorded is kept, so that it can go on.
        if arguments.starts_with("tune") {
            scratch.run("cd out/unfinished; heapsmith info trace.hst; rm state.json trace.*hst; cd ../..; rmdir -p out/unfinished");
        }
        assert_eq!(
            scratch.run("rm -f cc compiler ready kept.*; find ."),
            ".\n./tmp\n",
            "{arguments}"
        );
    }
}
