#!/bin/sh
# Links IMAGE in the current folder from the machine's own files and the given C files and options.
# Usage: build.sh IMAGE ARGUMENTS...
set -eu
here=$(dirname "$0")
image=$1
shift
${CC:-cc} -O2 -g -ffreestanding -fno-pic -fno-stack-protector -U_FORTIFY_SOURCE -mno-red-zone \
    -fno-omit-frame-pointer -I"$here" -nostdlib -static -no-pie -Wl,--build-id,-T,"$here/kernel.ld" \
    "$here/boot.S" "$here/machine.c" "$here/string.c" "$@" -o "$image"
