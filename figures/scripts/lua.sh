#!/bin/sh
# Lua searching a graph that changes. `workloads.rs` describes the arguments.
set -eu
case $1 in
run)
    case $2 in
    training) nodes=30000 searches=10 seed=2 ;;
    held-out | timed) nodes=70000 searches=12 seed=3 ;;
    esac
    shift 2
    exec "$@" lua5.4 "$INPUTS/graph.lua" "$nodes" "$searches" "$seed"
    ;;
esac
