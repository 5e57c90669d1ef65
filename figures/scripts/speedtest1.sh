#!/bin/sh
# SQLite's own benchmark, on the system's library. `workloads.rs` describes the arguments.
set -eu
case $1 in
prepare)
    "$EXAMPLES/debian-source.sh" sqlite3
    cc -O2 -w source/test/speedtest1.c -lsqlite3 -o speedtest1
    rm -r source
    ;;
run)
    case $2 in
    training) options='--size 12 --testset main' ;;
    held-out | timed) options='--size 20 --testset main,orm' ;;
    esac
    shift 2
    # shellcheck disable=SC2086 # one word per option
    "$@" ./speedtest1 --memdb --verify $options | grep '^Verification Hash'
    ;;
esac
