#!/bin/sh
# gawk counting pairs of words in Python's library, or in Perl's. `workloads.rs` describes the arguments.
set -eu
case $1 in
prepare)
    cat /usr/lib/python3.*/*.py | awk '(bytes += length($0) + 1) <= 2000000' >training.txt
    find /usr/share/perl/ -name '*.pm' | sort | xargs cat | awk '(bytes += length($0) + 1) <= 5000000' >held-out.txt
    ln -s held-out.txt timed.txt
    ;;
run)
    input=$2
    shift 2
    export LC_ALL=C
    exec "$@" gawk -f "$INPUTS/pairs.awk" "$input.txt"
    ;;
esac
