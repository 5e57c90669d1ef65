#!/bin/sh
# Builds Ninja twice with its own generated allocator compiled in, as `called` and as `inlined`, and
# writes a large build file for it to read.
set -eu
"$EXAMPLES/debian-source.sh" ninja-build
manifest() {
    awk -v files="$1" -v seed="$2" 'BEGIN {
        srand(seed)
        print "rule cc\n  command = cc $flags -c $in -o $out"
        for (file = 0; file < files; file++)
            printf "build out/part%d/file%d.o: cc src/file%d.c | src/header%d.h\n  flags = -O2 -DPART=%d\n",
                file / 50, file, file, rand() * 2000, rand() * 100
    }'
}
manifest 10000 2 >training.ninja
manifest 30000 3 >timed.ninja

sources=$(find source/src -maxdepth 1 -name '*.cc' ! -name '*test*' ! -name '*bench*' ! -name '*win32*' \
    ! -name '*.in.cc' ! -name browse.cc)
"$HEAPSMITH" record -o training.hst ninja -f training.ninja -t rules
"$HEAPSMITH" synth training.hst --no-timing --no-groups -o allocator
cc -O2 -flto -c allocator/heapsmith_alloc.c
# shellcheck disable=SC2086 # one word per file
build() { c++ -O2 -flto=2 -DNDEBUG -w $sources heapsmith_alloc.o -pthread "$@"; }
build -o called
build -o inlined -include allocator/heapsmith_alloc.h -DHEAPSMITH_INLINE_CALLS
rm -r source
