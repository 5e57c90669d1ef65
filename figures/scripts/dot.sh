#!/bin/sh
# Graphviz laying out a directed graph. `workloads.rs` describes the arguments.
set -eu
case $1 in
prepare)
    awk -v nodes=700 -v seed=2 -f "$INPUTS/flow.awk" >training.gv
    awk -v nodes=1300 -v seed=3 -f "$INPUTS/flow.awk" >held-out.gv
    ln -s held-out.gv timed.gv
    ;;
run)
    input=$2
    shift 2
    "$@" dot -Tplain "$input.gv" | grep -c .
    ;;
esac
