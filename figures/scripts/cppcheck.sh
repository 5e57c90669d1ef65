#!/bin/sh
# Cppcheck on some of LLVM's headers. `workloads.rs` describes the arguments.
set -eu
case $1 in
prepare)
    cat /usr/include/llvm-*/llvm/ADT/Interval*.h >training.cpp
    cat /usr/include/llvm-*/llvm/IR/Instructions.h /usr/include/llvm-*/llvm/IR/IRBuilder.h >held-out.cpp
    ln -s held-out.cpp timed.cpp
    ;;
run)
    input=$2
    shift 2
    exec "$@" cppcheck --enable=style --max-configs=1 --output-file=/dev/stdout "$input.cpp"
    ;;
esac
