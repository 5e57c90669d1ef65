#!/bin/sh
# Z3 scheduling a job shop. `workloads.rs` describes the arguments.
set -eu
case $1 in
prepare)
    awk -v jobs=20 -v machines=8 -v seed=2 -f "$INPUTS/schedule.awk" >training.smt2
    awk -v jobs=28 -v machines=10 -v seed=3 -f "$INPUTS/schedule.awk" >held-out.smt2
    ln -s held-out.smt2 timed.smt2
    ;;
run)
    input=$2
    shift 2
    exec "$@" z3 "$input.smt2"
    ;;
esac
