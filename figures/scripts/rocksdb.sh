#!/bin/sh
# RocksDB's db_bench writing and then reading random keys. `workloads.rs` describes the arguments.
set -eu
case $1 in
run)
    threads=2
    [ "$2" != crowded ] || threads=8
    keys=24000 value=400
    [ "$2" != training ] || keys=16000 value=200
    shift 2
    LD_PRELOAD='' rm -rf database
    "$@" db_bench --db=database --benchmarks=fillrandom,readrandom --threads="$threads" --seed=1 \
        --num="$keys" --writes=$((keys / threads)) --reads=$((2 * keys / threads)) --value_size="$value" \
        --write_buffer_size=4000000 --compression_type=none --disable_wal >results 2>progress
    # The rest is timings.
    LD_PRELOAD='' grep -c 'micros/op' results
    ;;
esac
