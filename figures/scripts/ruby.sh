#!/bin/sh
# Ruby reporting on orders. `workloads.rs` describes the arguments.
set -eu
case $1 in
prepare)
    awk -v orders=10000 -v seed=2 -f "$INPUTS/orders.awk" >training.json
    awk -v orders=25000 -v seed=3 -f "$INPUTS/orders.awk" >held-out.json
    ln -s held-out.json timed.json
    ;;
run)
    input=$2
    shift 2
    exec "$@" ruby "$INPUTS/ledger.rb" "$input.json"
    ;;
esac
