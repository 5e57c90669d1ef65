#!/bin/sh
# Sends SET, GET, LPUSH and MSET over 30 connections, with a pipeline of 16.
# Usage: client.sh REQUESTS KEYS VALUE_BYTES
exec timeout 120 redis-benchmark -h 127.0.0.1 -p "${PORT:-6399}" -t set,get,lpush,mset -c 30 -P 16 \
    -n "$1" -r "$2" -d "$3" --csv
