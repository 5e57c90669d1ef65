#!/bin/sh
# Boots SQLite on bare metal, records it, generates its allocator, and boots on that with another
# input. Writes to the current folder. Set HEAPSMITH if heapsmith is not on the PATH.
set -eu
here=$(dirname "$0")
heapsmith=${HEAPSMITH:-heapsmith}
rows=${ROWS:-20000}

"$here/../sqlite/source.sh"
# shellcheck disable=SC2086 # it may be several words
${CC:-cc} ${CFLAGS:--O1} -g -w -ffreestanding -fno-pic -fno-stack-protector -U_FORTIFY_SOURCE -mno-red-zone \
    -fno-omit-frame-pointer -DSQLITE_OS_OTHER -DSQLITE_THREADSAFE=0 -DSQLITE_TEMP_STORE=3 \
    -DSQLITE_OMIT_LOAD_EXTENSION -DSQLITE_OMIT_LOCALTIME -DSQLITE_OMIT_LOOKASIDE -c source/sqlite3.c

echo "1. Build the image on its first allocator, with the recorder, and record it."
"$heapsmith" recorder --target freestanding -o recorder >/dev/null
"$here/build.sh" first.elf -Isource -Irecorder "$here/main.c" "$here/first_heap.c" recorder/heapsmith_guest.c sqlite3.o
"$heapsmith" record --tracer qemu --channel memory -o training.hst -- \
    "$here/boot.sh" -m 64 -kernel first.elf -append "$((rows * 3 / 5)) 1" </dev/null

echo "2. Generate its allocator, and build the image on that."
"$heapsmith" synth training.hst --target freestanding -o allocator
"$here/build.sh" generated.elf -Isource -Iallocator "$here/main.c" "$here/generated_heap.c" \
    allocator/heapsmith_alloc.c sqlite3.o

echo "3. Boot both on another input, and find the least RAM for each."
for image in first generated; do
    "$here/boot.sh" -kernel $image.elf -append "$rows 2" </dev/null >$image.answers
    printf '%s: ' $image
    "$heapsmith" least-ram --expect "integrity: ok" -- \
        "$here/boot.sh" -m 16 -kernel $image.elf -append "$rows 2" 2>$image.boots
done
cat generated.answers
grep -q "integrity: ok" generated.answers
cmp first.answers generated.answers
echo "SQLite gives the same answers on its generated allocator."
