#!/bin/sh
# Yosys mapping a pipeline to gates. `workloads.rs` describes the arguments.
set -eu
case $1 in
prepare)
    awk -v stages=20 -v seed=2 -f "$INPUTS/datapath.awk" >training.v
    awk -v stages=45 -v seed=3 -f "$INPUTS/datapath.awk" >held-out.v
    ln -s held-out.v timed.v
    ;;
run)
    input=$2
    shift 2
    # Without a home it keeps no history of commands.
    unset HOME
    exec "$@" yosys -q -p "read_verilog $input.v; proc; opt; techmap; opt -fast; tee -o /dev/stdout stat"
    ;;
esac
