#!/bin/sh
# Builds the libraries 0.so to 4.so that `freestanding.rs` names, beside two generated allocators, and
# prints the sizes of their code.
# shellcheck disable=SC2086 # one word per flag
set -eu
# SuperCollider carries the TLSF that Unikraft ports, with its alignment and limit raised.
"$EXAMPLES/debian-source.sh" supercollider >&2
tlsf=source/external_libraries/TLSF-2.4.6/src
sed '/undef  *BLOCK_ALIGN/d; /define BLOCK_ALIGN 32/d; s/define MAX_FLI.*/define MAX_FLI 30/' $tlsf/tlsf.c >tlsf.c

flags="-O2 -w -DNDEBUG -fno-asynchronous-unwind-tables -I$tlsf"
# Usage: build NAME SOURCE [FILE_TO_LINK]
build() {
    cc $flags -c -o "$1.o" "$2"
    cc $flags -flto -fPIC -fno-semantic-interposition -shared -Wl,-z,now -o "$1.so" "$2" ${3:+"$3"} "$INPUTS/prefault.c"
}
build 0 balanced/heapsmith_alloc.c
build 4 memory/heapsmith_alloc.c
build 2 tlsf.c "$INPUTS/tlsf_names.c"
build 3 "$INPUTS/no_heap.c" "$INPUTS/tlsf_names.c"
flags="$flags -DHEAPSMITH_BOUNDED_TIME"
build 1 balanced/heapsmith_alloc.c
size 0.o 1.o 2.o 3.o 4.o >sizes
awk 'NR > 1 { print $1 }' sizes
