#!/bin/sh
# POV-Ray tracing a scene on one thread. `workloads.rs` describes the arguments.
set -eu
case $1 in
run)
    case $2 in
    training) options='Declare=Seed=2 Declare=Count=1500 +W240 +H180' ;;
    held-out | timed) options='Declare=Seed=3 Declare=Count=3000 +W400 +H300' ;;
    esac
    shift 2
    cp "$INPUTS/yard.pov" .
    # shellcheck disable=SC2086 # one word per option
    "$@" povray yard.pov $options +WT1 -D -V +FP +Oyard.ppm 2>povray.log
    # The heading has the date.
    tail -c 100000 yard.ppm | cksum
    ;;
esac
