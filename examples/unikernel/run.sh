#!/bin/sh
# Tunes SQLite on bare metal, and boots it on both allocators with another input.
# Writes to the current folder. Arguments go to tune. Set HEAPSMITH if heapsmith is not on the PATH.
set -eu
here=$(dirname "$0")
heapsmith=${HEAPSMITH:-heapsmith}
rows=${ROWS:-20000}

"$here/../sqlite/source.sh"
# shellcheck disable=SC2086 # it may be several words
${CC:-cc} ${CFLAGS:--O1} -g -w -ffreestanding -fno-pic -fno-stack-protector -U_FORTIFY_SOURCE -mno-red-zone \
    -fno-omit-frame-pointer -DSQLITE_OS_OTHER -DSQLITE_THREADSAFE=0 -DSQLITE_TEMP_STORE=3 \
    -DSQLITE_OMIT_LOAD_EXTENSION -DSQLITE_OMIT_LOCALTIME -DSQLITE_OMIT_LOOKASIDE -c source/sqlite3.c

export here
# shellcheck disable=SC2016 # the shell that tune starts expands it
build='"$here/build-on-heap.sh" sqlite.elf -Isource "$here/main.c" sqlite3.o'
"$heapsmith" tune --tracer qemu --channel memory --build "$build" --expect "integrity: ok" -o tuned "$@" -- \
    "$here/boot.sh" -m 32 -kernel sqlite.elf -append "$((rows * 3 / 5)) 1"

answers_with() {
    HEAPSMITH_LIBRARY=$1 sh -c "$build"
    "$here/boot.sh" -kernel sqlite.elf -append "$rows 2" </dev/null
}
answers_with "" >first.answers
answers_with tuned >generated.answers
cat generated.answers
grep -q "integrity: ok" generated.answers
cmp first.answers generated.answers
echo "SQLite gives the same answers on its generated allocator."
