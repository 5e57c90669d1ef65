//! `import` on logs that the real tools write, and `export`.

use serde_json::Value;

use crate::support::{Scratch, text};
use crate::traces::{number, top_site};

const SQLITE: &str = "sqlite3 :memory: '.read script.sql'";
const VALGRIND: &str = "valgrind --trace-malloc=yes --run-libc-freeres=no --run-cxx-freeres=no";

/// With SQLite recorded as `own.hst`.
fn with_sqlite() -> Scratch {
    let scratch = Scratch::new();
    scratch.run("\"$REPO/examples/sqlite/workload.sh\" 300 1 80 >script.sql");
    scratch.run(&format!("heapsmith record -o own.hst {SQLITE}"));
    scratch
}

fn imported(scratch: &Scratch, log: &str) -> Value {
    scratch.run(&format!("heapsmith import {log} -o trace.hst"));
    scratch.info()
}

#[test]
fn valgrind_gives_the_calls_that_recording_gives() {
    let scratch = with_sqlite();
    scratch.run(&format!("{VALGRIND} {SQLITE} >log 2>&1; heapsmith import log -o trace.hst"));
    assert!(scratch.calls("trace.hst") == scratch.calls("own.hst"));

    scratch.compile("new_forms.cpp", "forms", "");
    scratch.run("heapsmith record -o own.hst ./forms");
    scratch.run(&format!(
        "{VALGRIND} --time-stamp=yes ./forms 2>&1 | heapsmith import - -o trace.hst"
    ));
    assert_eq!(scratch.calls("trace.hst"), scratch.calls("own.hst"));
}

#[test]
fn mtrace_gives_the_calls_that_recording_gives() {
    let scratch = with_sqlite();
    scratch.compile("start_mtrace.c", "start.so", "-shared -fPIC");
    scratch
        .run(&format!("MALLOC_TRACE=log LD_PRELOAD='libc_malloc_debug.so.0 ./start.so' {SQLITE}"));
    imported(&scratch, "log");
    // mtrace does not say which blocks are zeroed, and has libc free its own at the end.
    let [theirs, own] = ["trace.hst", "own.hst"].map(|trace| scratch.calls(trace).join(" "));
    let extra = theirs.strip_prefix(&own.replace('z', "")).expect("the calls differ");
    assert!(!extra.contains(['+', '>']), "{extra}");
}

#[test]
fn heaptrack_gives_the_counts_and_sites_that_recording_gives() {
    let scratch = with_sqlite();
    let own = scratch.json("heapsmith info own.hst --json");
    for option in ["", "--raw"] {
        scratch.run(&format!("rm -f log.*; heaptrack {option} -o log {SQLITE}"));
        let info = imported(&scratch, "log.*");
        // heaptrack brings libstdc++, whose pool for exceptions is one more block.
        let expected = number(&own["allocations"]) + number(&own["reallocations"]) + 1;
        assert_eq!(info["allocations"], expected);
        assert!(info["sites"].to_string().contains("libsqlite3.so"), "{option}");
    }
    scratch.compile("sites.c", "sites", "-g -O1");
    scratch.run("rm log.*; heaptrack -o log ./sites");
    let info = imported(&scratch, "log.*");
    assert_eq!(["calls", "bytes"].map(|by| top_site(&info, by)), ["chatty", "bulky"]);
}

#[test]
fn an_exported_trace_comes_back_the_same_through_each_packer() {
    let scratch = Scratch::new();
    scratch.compile("mappings.c", "mappings", "-g");
    scratch.run("heapsmith record -o own.hst ./mappings");
    for trace in ["own.hst", "\"$REPO/traces/redis.hst\""] {
        scratch.run(&format!("rm -f text*; heapsmith export {trace} -o text; gzip -k text; zstd -q text; zip -q text.zip text"));
        let mut original = scratch.json(&format!("heapsmith info {trace} --json"));
        original["processes"][0]["trace"] = "trace.hst".into();
        for log in ["text", "text.gz", "text.zst", "text.zip", "- <text.zip"] {
            assert_eq!(imported(&scratch, log), original, "{log}");
            scratch.run("heapsmith export trace.hst | cmp - text");
        }
    }
    let output = scratch.output("heapsmith export trace.hst | head -1");
    assert_eq!([text(&output.stdout), text(&output.stderr)], ["heapsmith-text 1\n", ""]);
}

#[test]
fn a_failure_harms_no_file() {
    let scratch = Scratch::new();
    scratch.run("cp \"$REPO/traces/redis.hst\" good.hst; chmod u+w good.hst; printf '1: malloc 0x10 8\\n1: oops\\n' >log");
    scratch.refuses("heapsmith import log -o good.hst", "log: line 2 (\"1: oops\")");
    scratch.refuses(
        "heapsmith import missing -o good.hst",
        "missing: cannot read the log: No such file",
    );
    scratch.refuses("heapsmith import log -o ./log", "overwrite its own log");
    scratch.refuses("heapsmith import log -o /proc/out", "/proc/out");
    scratch.refuses("heapsmith export good.hst -o ./good.hst", "the trace itself");
    scratch.refuses("heapsmith export good.hst >/dev/full", "No space left");
    scratch.run("cmp good.hst \"$REPO/traces/redis.hst\"");
    assert_eq!(scratch.run("ls; wc -l <log"), "good.hst\nlog\n2\n");
}

#[test]
fn endless_input_is_refused_under_a_memory_cap() {
    let scratch = Scratch::new();
    let cases = [
        ("cat /dev/zero", "line 1: it is over the limit of 4 MiB"),
        ("gzip -1 </dev/zero", "line 1: it is over the limit of 4 MiB"),
        ("yes", "no format that heapsmith knows"),
        ("seq -f '1: malloc 0x%.0f 8' 1 inf", "not enough memory"),
        ("(echo v 10400 3; echo a 8 0; yes + 0)", "not enough memory"),
        ("(echo v 10400 3; seq -f 't %.0f 0' 1 inf)", "not enough memory"),
        ("seq -f '%.0f 1 malloc(8)=#1' 1 inf", "limit of 2^16"),
    ];
    for (producer, cause) in cases {
        let script =
            format!("{producer} 2>/dev/null | (ulimit -v 250000; heapsmith import - -o t.hst)");
        scratch.refuses(&script, cause);
    }
    assert_eq!(scratch.run("ls"), "");
}
