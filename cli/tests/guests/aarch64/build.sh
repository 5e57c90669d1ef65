#!/bin/sh
# Builds guest.elf for QEMU's `virt` machine, with the heaps of examples/unikernel.
set -eu
here=$(dirname "$0")
heaps=$here/../../../../examples/unikernel
library=${HEAPSMITH_LIBRARY:-.}
heap=first_heap.c
[ ! -f "$library/heapsmith_alloc.c" ] || heap=generated_heap.c
find "$library" -maxdepth 1 -name 'heapsmith_*.c' -exec printf '"%s"\n' {} + >sources
# Without an MMU every access must be aligned.
aarch64-linux-gnu-gcc -O2 -g -Wall -Wextra -Werror -ffreestanding -fno-pic -fno-omit-frame-pointer \
    -fno-tree-loop-distribute-patterns -mbranch-protection=pac-ret -mgeneral-regs-only -mstrict-align \
    -I"$heaps" -I"$library" -nostdlib -static -no-pie -Wl,-Ttext-segment=0x40200000 \
    "$here/guest.c" "$heaps/$heap" @sources -o guest.elf
