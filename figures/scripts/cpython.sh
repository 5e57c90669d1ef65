#!/bin/sh
# CPython parsing a slice of its library. `workloads.rs` describes the arguments.
set -eu
case $1 in
run)
    case $2 in
    training) first=1 step=4 ;;
    held-out) first=0 step=2 ;;
    timed) first=0 step=6 ;;
    esac
    shift 2
    export PYTHONMALLOC=malloc PYTHONHASHSEED=0
    exec "$@" /usr/bin/python3 "$INPUTS/parse.py" "$first" "$step"
    ;;
esac
