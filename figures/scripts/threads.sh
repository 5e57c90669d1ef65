#!/bin/sh
# The programs of inputs/threads.c, of which $WORKLOAD names one. `workloads.rs` describes the arguments.
set -eu
case $1 in
prepare) cc -O2 -fno-builtin -pthread "$INPUTS/threads.c" -o threads ;;
run)
    case $WORKLOAD in
    pipeline) threads=2 training=1000000 work=4000000 ;;
    table) threads=2 training=1000000 work=2500000 ;;
    churn) threads=2 training=60 work=240 ;;
    pool) threads=32 training=3 work=4 ;;
    buffers) threads=2 training=500 work=1600 ;;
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
