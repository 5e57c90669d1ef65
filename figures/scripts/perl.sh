#!/bin/sh
# Perl indexing the words of Python's library, or of its own. `workloads.rs` describes the arguments.
set -eu
case $1 in
prepare)
    cat /usr/lib/python3.*/*.py | awk '(bytes += length($0) + 1) <= 900000' >training.txt
    find /usr/share/perl/ -name '*.pm' | sort | xargs cat | awk '(bytes += length($0) + 1) <= 2000000' >held-out.txt
    ln -s held-out.txt timed.txt
    ;;
run)
    input=$2
    shift 2
    export PERL_HASH_SEED=0
    exec "$@" /usr/bin/perl "$INPUTS/index.pl" "$input.txt"
    ;;
esac
