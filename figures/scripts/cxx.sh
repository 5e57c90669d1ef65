#!/bin/sh
# clang++ compiling uses of the standard library to LLVM IR. `workloads.rs` describes the arguments.
set -eu
case $1 in
run)
    case $2 in
    training) input=training ;;
    held-out | timed) input=held-out ;;
    esac
    shift 2
    exec "$@" clang++ -std=c++17 -O1 -fintegrated-cc1 -S -emit-llvm -o - "$INPUTS/$input.cpp"
    ;;
esac
