#!/bin/sh
# ripgrep searching source files. `workloads.rs` describes the arguments.
set -eu
case $1 in
run)
    threads=2
    [ "$2" != crowded ] || threads=8
    pattern='\b[A-Z]\w+_\w+\(' folder=/usr/include
    [ "$2" != training ] || pattern='\bself\.\w+ = \w+' folder=/usr/lib/python3.11
    shift 2
    "$@" rg --no-config --threads "$threads" --count-matches "$pattern" "$folder" |
        LD_PRELOAD='' sort | LD_PRELOAD='' cksum
    ;;
esac
