#!/bin/sh
# The programs of inputs/threads.c, of which $WORKLOAD names one. `workloads.rs` describes the arguments.
set -eu
case $1 in
prepare) cc -O2 -fno-builtin -pthread "$INPUTS/threads.c" -o threads ;;
run)
    case $WORKLOAD in
    pipeline) threads=2 training=4000000 work=16000000 ;;
    table) threads=2 training=3000000 work=6000000 ;;
    churn) threads=2 training=200 work=800 ;;
    pool) threads=32 training=3 work=4 ;;
    buffers) threads=2 training=2000 work=5000 ;;
    esac
    seed=2
    case $2 in
    training) work=$training seed=1 ;;
    crowded) threads=$((4 * threads)) ;;
    esac
    shift 2
    exec "$@" ./threads "$WORKLOAD" "$threads" "$work" "$seed"
    ;;
esac
