//! SQLite and Redis under each access tracer. Servers listen on loopback only.

use crate::simulation::check_machines;
use crate::support::Scratch;
use crate::traces::number;

fn check_sqlite(scratch: &Scratch, tracer: &str, sqlite: &str) {
    let command = format!("{sqlite} :memory: '.read in.sql'");
    scratch.run(&format!(
        "\"$REPO/examples/sqlite/workload.sh\" 3000 1 80 >in.sql
         heapsmith record -o calls.hst {command} >expected
         heapsmith record --tracer {tracer} {command} | cmp - expected"
    ));
    assert!(scratch.calls("trace.hst") == scratch.calls("calls.hst"));
    assert!(number(&scratch.info()["skipped_accesses"]) > 0);
    check_machines(scratch);
}

fn check_redis(scratch: &Scratch, tracer: &str) {
    scratch.run(&format!(
        "PATH=$PWD/bin:$PATH heapsmith record --tracer {tracer} --patience 120 \
             --drive '\"$REPO/examples/redis/client.sh\" 5000 5000 16' -- \"$REPO/examples/redis/server.sh\""
    ));
    let info = scratch.info();
    assert!(number(&info["allocations"]) > 100_000 && info["unknown_blocks"] == 0, "{info}");
    check_machines(scratch);
}

#[test]
fn debians_sqlite_under_dynamorio() {
    check_sqlite(&Scratch::new(), "dynamorio", "sqlite3");
}

#[test]
fn debians_redis_under_dynamorio() {
    check_redis(&Scratch::new(), "dynamorio");
}

#[test]
fn sqlite_built_with_the_plugin() {
    let scratch = Scratch::new().with_sqlite_source();
    scratch.run("CFLAGS=-O0 \"$REPO/examples/sqlite/build.sh\"");
    check_sqlite(&scratch, "llvm", "bin/sqlite3");
}

#[test]
fn redis_built_with_the_plugin() {
    let scratch = Scratch::new();
    scratch.run("CFLAGS=-O0 \"$REPO/examples/redis/build.sh\"");
    check_redis(&scratch, "llvm");
}
