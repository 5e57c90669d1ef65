#!/bin/sh
# jq adding up orders by customer and by article. `workloads.rs` describes the arguments.
set -eu
case $1 in
prepare)
    awk -v orders=15000 -v seed=2 -f "$INPUTS/orders.awk" >training.json
    awk -v orders=35000 -v seed=3 -f "$INPUTS/orders.awk" >held-out.json
    ln -s held-out.json timed.json
    ;;
run)
    input=$2
    shift 2
    exec "$@" jq -c '(group_by(.customer) | map({customer: .[0].customer, cents: map(.lines[].cents) | add}) | max_by(.cents)),
        (map(.lines[]) | group_by(.article) | map(length) | max)' "$input.json"
    ;;
esac
