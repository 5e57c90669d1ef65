#!/bin/sh
# xmllint querying a catalogue. `workloads.rs` describes the arguments.
set -eu
case $1 in
prepare)
    awk -v items=15000 -v seed=2 -f "$INPUTS/catalogue.awk" >training.xml
    awk -v items=40000 -v seed=3 -f "$INPUTS/catalogue.awk" >held-out.xml
    ln -s held-out.xml timed.xml
    ;;
run)
    input=$2
    shift 2
    exec "$@" xmllint --xpath "count(//part[@weight>50]) + count(//item[part]) + count(//*[contains(., 'xyz')]) + count(//@*)" "$input.xml"
    ;;
esac
