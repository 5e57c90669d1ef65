#!/bin/sh
# sqlite3 in memory, on one INSERT for each row. `workloads.rs` describes the arguments.
set -eu
case $1 in
prepare)
    "$EXAMPLES/sqlite/workload.sh" 60000 1 80 >training.sql
    "$EXAMPLES/sqlite/workload.sh" 100000 2 120 >held-out.sql
    ln -s held-out.sql timed.sql
    ;;
run)
    input=$2
    shift 2
    exec "$@" sqlite3 :memory: ".read $input.sql"
    ;;
esac
