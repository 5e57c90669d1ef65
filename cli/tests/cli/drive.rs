//! `record --drive`, with servers on loopback.

use crate::support::{Scratch, text};

const REDIS: &str = "\"$REPO/examples/redis/server.sh\"";
const CLIENT: &str = "timeout 60 redis-cli -h 127.0.0.1 -p $PORT";

/// Returns heapsmith's exit code and messages, having checked that no server is left.
fn drive(scratch: &Scratch, options: &str, server: &str) -> (i32, String) {
    let output = scratch.output(&format!("heapsmith record {options} -- {server} || code=$?; {CLIENT} ping 2>&1 || true; exit ${{code:-0}}"));
    assert!(text(&output.stdout).ends_with("Connection refused\n"), "{}", text(&output.stdout));
    (output.status.code().unwrap(), text(&output.stderr))
}

#[test]
fn the_client_waits_for_a_slow_server_behind_a_wrapper() {
    let scratch = Scratch::new();
    let (code, _) = drive(
        &scratch,
        &format!("--drive '{CLIENT} ping >reply'"),
        &format!("sh -c 'sleep 1; timeout 300 {REDIS}; true'"),
    );
    assert_eq!((code, scratch.run("cat reply").as_str()), (0, "PONG\n"));
    let info = scratch.json("heapsmith info trace.hst --json");
    assert!(info["command"][0] == "redis-server" && info["truncated"] == false, "{info}");
}

#[test]
fn a_unix_socket_or_a_probe_shows_readiness() {
    let scratch = Scratch::new();
    scratch.run("heapsmith record --drive 'timeout 60 redis-cli -s socket ping' -- redis-server --port 0 --unixsocket socket --save ''");
    scratch.run("heapsmith record --ready 'test -e ready' --drive 'rm ready' -- sh -c 'sleep 1; touch ready; sleep 100'");
}

#[test]
fn a_client_may_shut_the_server_down_itself() {
    assert_eq!(drive(&Scratch::new(), &format!("--drive '{CLIENT} shutdown nosave'"), REDIS).0, 0);
}

#[test]
fn a_failed_client_is_reported_and_its_trace_kept() {
    let scratch = Scratch::new();
    let (code, message) = drive(&scratch, "--drive 'exit 5'", REDIS);
    assert!(code == 5 && message.contains("--drive command failed"), "{message}");
    scratch.run("heapsmith info trace.hst");
}

#[test]
fn a_client_does_not_wait_for_ever_on_a_dead_server() {
    let (code, message) =
        drive(&Scratch::new(), &format!("--drive '{CLIENT} shutdown nosave; sleep 500'"), REDIS);
    assert!(code == 1 && message.contains("ended before the client finished"), "{message}");
}

#[test]
fn a_server_that_never_gets_ready_or_never_stops_is_ended() {
    let scratch = Scratch::new();
    scratch.refuses("heapsmith record --drive true -- sh -c 'exit 2'", "ended before it was ready");
    scratch
        .refuses("heapsmith record --drive true --patience 1 -- sleep 500", "listens on no socket");
    let stubborn = "sh -c 'trap \"\" TERM; touch ready; sleep 500'";
    let (code, message) =
        drive(&scratch, "--drive true --ready 'test -e ready' --patience 3", stubborn);
    assert!(code == 1 && message.contains("was killed"), "{message}");
}

#[test]
fn a_second_request_to_stop_does_not_wait_for_the_server() {
    let server =
        "perl -e '$SIG{TERM} = sub { kill TERM, getppid }; open F, q(>ready); sleep 1 for 1..900'";
    let (code, message) =
        drive(&Scratch::new(), "--drive true --ready 'test -e ready' --patience 1000", server);
    assert!(code == 1 && message.contains("was killed"), "{message}");
}

#[test]
fn a_server_whose_main_thread_has_ended_is_still_stopped() {
    let scratch = Scratch::new();
    scratch.compile("main_exits.c", "server", "");
    scratch
        .run("heapsmith record --ready 'test -e ready' --drive 'sleep 0.2' --patience 10 ./server");
}
