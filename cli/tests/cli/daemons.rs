//! Servers that leave the foreground. They listen on loopback or a Unix socket.

use crate::support::{Scratch, text};

fn with_daemon() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("daemon.c", "daemon", "");
    scratch
}

#[test]
fn every_kind_of_daemon_is_driven_recorded_and_stopped() {
    let scratch = with_daemon();
    for steps in ["f", "fs", "fsf"] {
        scratch.run(&format!("heapsmith record --drive 'timeout 60 ./daemon' ./daemon {steps}"));
        assert_eq!((scratch.processes(), scratch.marked_calls().len()), (0, 200), "{steps}");
        assert_eq!(scratch.info()["truncated"], false);

        let message = scratch.run(&format!("heapsmith record ./daemon {steps} 2>&1"));
        assert!(message.contains("stopped `daemon`") && scratch.processes() == 0, "{message}");
    }
}

#[test]
fn a_daemon_that_crashes_is_reported() {
    let scratch = with_daemon();
    for command in ["record", "bench"] {
        let output = scratch
            .output(&format!("heapsmith {command} --drive './daemon; sleep 0.3' ./daemon fsfc"));
        let message = text(&output.stderr);
        assert!(!output.status.success() && message.contains("the server failed"), "{message}");
    }
}

#[test]
fn redis_as_a_daemon_is_recorded_and_measured() {
    let scratch = Scratch::new();
    let run = "--drive 'timeout 60 redis-cli -s socket eval \"for i = 1, 20000 do redis.call([[set]], i, ([[x]]):rep(999)) end\" 0' \
               -- redis-server --port 0 --unixsocket socket --save '' --daemonize yes --pidfile pid";
    scratch.run(&format!("heapsmith record --no-stacks {run}"));
    assert!(scratch.info()["peak_live_bytes"].as_u64().unwrap() > 20_000_000);
    let found =
        scratch.json(&format!("heapsmith bench --json --rounds 2 --allocators glibc {run}"));
    let memory = found["results"][0]["peak_resident_bytes"]["mean"].as_f64().unwrap();
    assert!(memory > 2e7 && scratch.processes() == 0, "{found}");
}

#[test]
fn nginx_is_stopped_with_its_workers() {
    let scratch = Scratch::new();
    let reply = scratch.run(
        "temporary=$(for kind in client_body proxy fastcgi uwsgi scgi; do echo \"${kind}_temp_path .;\"; done)
         echo \"user $(id -un); pid pid; events {} http { access_log off; $temporary
               server { listen 127.0.0.1:$PORT; return 200 hello; } }\" >conf
         PATH=$PATH:/usr/sbin heapsmith record --drive 'curl -s --noproxy \"*\" -m 60 127.0.0.1:$PORT' -- nginx -p . -c conf -e log",
    );
    assert_eq!((reply.as_str(), scratch.processes()), ("hello", 0));
    assert_eq!(scratch.info()["truncated"], false);
}
