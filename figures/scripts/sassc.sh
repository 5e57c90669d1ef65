#!/bin/sh
# LibSass compiling a style sheet. `workloads.rs` describes the arguments.
set -eu
case $1 in
prepare)
    awk -v parts=400 -v seed=2 -f "$INPUTS/theme.awk" >training.scss
    awk -v parts=1000 -v seed=3 -f "$INPUTS/theme.awk" >held-out.scss
    ln -s held-out.scss timed.scss
    ;;
run)
    input=$2
    shift 2
    exec "$@" sassc "$input.scss"
    ;;
esac
