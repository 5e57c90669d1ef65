#!/bin/sh
# Uncrustify formatting some of LLVM's headers. `workloads.rs` describes the arguments.
set -eu
case $1 in
prepare)
    cat /usr/include/llvm-*/llvm/ADT/Interval*.h /usr/include/llvm-*/llvm/ADT/AP*.h >training.cpp
    cat /usr/include/llvm-*/llvm/IR/Instructions.h /usr/include/llvm-*/llvm/IR/IRBuilder.h >held-out.cpp
    ln -s held-out.cpp timed.cpp
    ;;
run)
    input=$2
    shift 2
    exec "$@" uncrustify -q -c - -f "$input.cpp"
    ;;
esac
