#!/bin/sh
# ld.lld linking some of LLVM's static libraries. `workloads.rs` describes the arguments.
set -eu
case $1 in
run)
    threads=2
    [ "$2" != crowded ] || threads=8
    folder=/usr/lib/llvm-14/lib
    if [ "$2" = training ]; then
        shift 2
        set -- "$@" ld.lld --whole-archive "$folder"/libLLVM[D-M]*.a
    else
        shift 2
        set -- "$@" ld.lld --whole-archive "$folder"/libLLVM[B-CN-W]*.a
    fi
    "$@" --threads="$threads" --shared --icf=all -o linked.so
    LD_PRELOAD='' cksum linked.so
    ;;
esac
