#!/bin/sh
# Xalan-C++ turning a catalogue into a report. `workloads.rs` describes the arguments.
set -eu
case $1 in
prepare)
    awk -v items=4000 -v seed=2 -f "$INPUTS/catalogue.awk" >training.xml
    awk -v items=9000 -v seed=3 -f "$INPUTS/catalogue.awk" >held-out.xml
    ln -s held-out.xml timed.xml
    ;;
run)
    input=$2
    shift 2
    exec "$@" Xalan "$input.xml" "$INPUTS/report.xsl"
    ;;
esac
