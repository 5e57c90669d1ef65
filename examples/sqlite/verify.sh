#!/bin/sh
# Builds SQLite's own speedtest1 from Debian's source, and checks that `--verify` gives the same hash
# on a generated allocator as on glibc: once in place of malloc, and once by SQLITE_CONFIG_MALLOC.
# ALLOCATOR is a folder that `synth` wrote. Builds in the current folder; a later run reuses sqlite3.o.
# Usage: verify.sh ALLOCATOR [SPEEDTEST1_ARGUMENTS...]
set -eu
here=$(dirname "$0")
allocator=${1:?usage: verify.sh ALLOCATOR [SPEEDTEST1_ARGUMENTS...]}
shift

fail() {
    echo "$1" >&2
    exit 1
}

# shellcheck disable=SC2086 # each may be several words
{
    ${CC:-cc} -std=c11 -O2 -g ${ALLOCATOR_CFLAGS:-} -c "$allocator/heapsmith_alloc.c" -o replacing.o
    ${CC:-cc} -std=c11 -O2 -g ${ALLOCATOR_CFLAGS:-} -DHEAPSMITH_NO_OVERRIDE \
        -c "$allocator/heapsmith_alloc.c" -o prefixed.o
    if [ ! -f sqlite3.o ]; then
        "$here/source.sh"
        for file in source/test/speedtest1.c source/sqlite3.c; do
            ${CC:-cc} ${CFLAGS:--O2} -w -Isource -c $file
        done
    fi
}

link() {
    ${CC:-cc} -pthread speedtest1.o sqlite3.o "$@" -lm -ldl
}
link -o on-glibc
link -o on-replacing replacing.o
link -o on-prefixed prefixed.o -Isource -I"$allocator" "$here/../builds/sqlite/sqlite_heap.c"

# If the C library's own calls go to the program's malloc, so do SQLite's. The other program aborts
# if SQLite refuses its allocator.
LD_DEBUG=bindings ./on-replacing --help 2>&1 | grep -q "libc\.so.* to \./on-replacing .*\`malloc'" ||
    fail "The allocator did not replace malloc in speedtest1."

for heap in glibc replacing prefixed; do
    # Not the rtree set, whose verification takes quadratic time.
    timeout --foreground "${TIME_LIMIT:-3600}" ./on-$heap --verify --testset main,cte,orm,fp "$@" >$heap.log ||
        fail "speedtest1 failed; see $heap.log."
    grep '^Verification Hash: [1-9]' $heap.log >$heap.hash || fail "There is no hash in $heap.log."
    printf '%-10s %s\n' $heap "$(cat $heap.hash)"
    cmp -s glibc.hash $heap.hash || fail "The hash differs from glibc's."
done
echo "speedtest1 gives the same hash on $allocator as on glibc."
