#!/bin/sh
# xz compressing in blocks on several threads. `workloads.rs` describes the arguments.
set -eu
case $1 in
prepare)
    awk -v orders=20000 -v seed=2 -f "$INPUTS/orders.awk" >training.txt
    awk -v items=80000 -f "$INPUTS/catalogue.awk" >timed.txt
    ln -s timed.txt held-out.txt
    ln -s timed.txt crowded.txt
    ;;
run)
    threads=2
    [ "$2" != crowded ] || threads=8
    input=$2
    shift 2
    "$@" xz -1 --threads="$threads" --block-size=1MiB --stdout "$input.txt" >packed
    LD_PRELOAD='' cksum packed
    ;;
esac
