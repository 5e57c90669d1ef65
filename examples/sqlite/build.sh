#!/bin/sh
# Builds bin/sqlite3 for `record --tracer llvm`, from Debian's source. Set CC for another compiler.
set -eu
export CC="${CC:-${HEAPSMITH:-heapsmith} cc}"
"$(dirname "$0")/source.sh"
mkdir -p bin
# shellcheck disable=SC2086 # each may be several words
$CC ${CFLAGS:--O1 -g} -w source/shell.c source/sqlite3.c -lm -o bin/sqlite3
