//! Real programs, with counts held to another tool's. Servers listen on loopback only.
//!
//! A server's calls vary from run to run, so glibc's `libmemusage` counts them in the same run,
//! from beneath the recorder.

use crate::support::Scratch;
use crate::traces::{number, top_site};

/// The calls that make blocks, by the last report of `libmemusage` in a log.
fn counted_beneath(log: &str) -> u64 {
    let report = log.rsplit_once("Memory usage summary").expect(log).1;
    let calls = |function: &str| -> u64 {
        let row = report.split_once(&format!("{function}|")).expect(report).1;
        row.trim_start_matches("\x1b[0m").split_whitespace().next().unwrap().parse().expect(row)
    };
    ["malloc", "realloc", "calloc"].map(calls).iter().sum()
}

fn check_count_beneath(scratch: &Scratch, log: &str) {
    let info = scratch.info();
    // The recorder itself makes a few calls as it starts, which it does not log.
    let idle = scratch.run("heapsmith record env LD_PRELOAD=libmemusage.so true 2>&1");
    assert_eq!(
        number(&info["allocations"]) + number(&info["reallocations"]),
        counted_beneath(log) - counted_beneath(&idle)
    );
}

#[test]
fn sqlite_agrees_with_valgrind() {
    let scratch = Scratch::new();
    scratch.run("\"$REPO/examples/sqlite/workload.sh\" 500 1 80 >in.sql");
    assert_eq!(scratch.distance_from_valgrind("sqlite3 <in.sql"), 0);
    let sites = scratch.run("heapsmith info trace.hst");
    assert!(sites.contains("sqlite3ExprAlloc") && !sites.contains("  sqlite3Malloc"), "{sites}");
}

#[test]
fn cpython_agrees_with_valgrind() {
    let scratch = Scratch::new();
    let python = "PYTHONMALLOC=malloc PYTHONHASHSEED=0 /usr/bin/python3 -SB -c 'import json; print(json.dumps([{str(i): [i] * (i % 9)} for i in range(3000)]))'";
    // Of some 100,000 calls, a few depend on the environment, which each tool adds to.
    assert!(scratch.distance_from_valgrind(&format!("env -i {python}")) < 20);
    let log = scratch.run(&format!("heapsmith record env LD_PRELOAD=libmemusage.so {python} 2>&1"));
    check_count_beneath(&scratch, &log);
}

#[test]
fn a_cxx_program_agrees_with_valgrind() {
    let scratch = Scratch::new();
    assert_eq!(scratch.distance_from_valgrind("ninja -v -n -f \"$(awk 'BEGIN { print \"rule r\\n command = true\"; for (i = 0; i < 2000; i++) print \"build o\" i \": r\" }' >b.ninja; echo b.ninja)\""), 0);
    assert!(number(&scratch.info()["allocations"]) > 10_000);
}

#[test]
fn redis_and_its_background_save_each_have_a_trace() {
    let scratch = Scratch::new();
    scratch.run(
        "cat >client <<'END'
         redis() { timeout 60 redis-cli -h 127.0.0.1 -p $PORT \"$@\"; }
         redis debug populate 20000 key 100; redis bgsave
         until redis info | grep >/dev/null rdb_saves:1 && redis info | grep >/dev/null bgsave_in_progress:0; do sleep 0.1; done
         redis flushall async
END
         heapsmith record --drive 'sh -e client' -- \"$REPO/examples/redis/server.sh\"; redis-check-rdb example.rdb",
    );
    let (server, children) = (scratch.info(), scratch.others("redis-server"));
    assert!(
        server["forked"] == false
            && server["unknown_blocks"] == 0
            && number(&server["threads"]) > 1,
        "{server}"
    );
    assert!(
        number(&server["frees"]) >= 4 * 20_000 && !top_site(&server, "calls").contains("malloc"),
        "{server}"
    );
    // The child compresses each value into a buffer of its own.
    assert!(children.len() == 1 && children[0]["forked"] == true, "{children:?}");
    assert_eq!(children[0]["sites"][0]["calls"], 20_000);
    assert_eq!(top_site(&children[0], "calls"), "rdbSaveLzfStringObject");
}

#[test]
fn nginx_has_a_trace_for_each_worker_and_together_they_have_every_request() {
    let scratch = Scratch::new();
    scratch.run(
        "cat >nginx.conf <<END
         daemon off; worker_processes 2; pid nginx.pid; events {}
         http {
             access_log off; request_pool_size 7008;
             client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
             server { listen 127.0.0.1:$PORT reuseport; return 200 hello; }
         }
END
         heapsmith record --drive 'timeout 120 curl -sf --noproxy \"*\" -H \"Connection: close\" \"http://127.0.0.1:$PORT/[1-500]\"' \
             -- /usr/sbin/nginx -p \"$PWD\" -c nginx.conf -e stderr",
    );
    let names = scratch.run("ls *.hst");
    let pools = |name: &str| scratch.calls(name).iter().filter(|call| *call == "+7008/16").count();
    let mut requests: Vec<usize> = names.lines().map(pools).collect();
    requests.sort_unstable();
    assert!(
        matches!(requests[..], [0, first @ (1..), second] if first + second == 500),
        "{requests:?}"
    );
}

#[test]
fn memcached_with_threads_agrees_with_a_count_beneath_the_recorder() {
    let scratch = Scratch::new();
    let log = scratch.run(
        "cat >client.py <<'END'
import os, socket
links = [socket.create_connection(('127.0.0.1', int(os.environ['PORT'])), 60).makefile('rwb') for _ in range(8)]
for step in range(4000):
    link, size = links[step % 8], step * 7 % 5000
    link.write(b'set k%d 0 0 %d\\r\\n%s\\r\\n' % (step, size, b'x' * size)); link.flush()
    assert link.readline() == b'STORED\\r\\n'
END
         heapsmith record --drive '/usr/bin/python3 client.py' -- env LD_PRELOAD=libmemusage.so \
             memcached -l 127.0.0.1 -p $PORT -U 0 -t 4 -u \"$(id -un)\" 2>&1",
    );
    let info = scratch.info();
    assert!(number(&info["threads"]) >= 5 && info["unknown_blocks"] == 0, "{info}");
    check_count_beneath(&scratch, &log);
}
