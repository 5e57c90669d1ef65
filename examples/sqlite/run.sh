#!/bin/sh
# Records sqlite3, generates its allocator, compares that on another input, and runs sqlite3 on it.
# Writes to the current folder. Set HEAPSMITH if heapsmith is not on the PATH.
set -eu
heapsmith=${HEAPSMITH:-heapsmith}
library=./allocator/libheapsmith_alloc.so

"$(dirname "$0")/record.sh"
"$heapsmith" synth training.hst -o allocator
"$heapsmith" compare held-out.hst --allocators "lib:$library,glibc,jemalloc,mimalloc,tcmalloc,tlsf"

# The loader ignores a preload that fails, so have it say where malloc was bound.
LD_DEBUG=bindings LD_PRELOAD=$library sqlite3 :memory: <held-out.sql >generated.answers 2>bindings.log
grep -q "libsqlite3.* to $library .*\`malloc'" bindings.log
cmp held-out.answers generated.answers
echo "sqlite3 gives the same answers on its generated allocator."
