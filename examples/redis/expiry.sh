#!/bin/sh
# Stores 400,000 sessions in the Redis on this port. A random nine in ten expire after four seconds.
set -eu
port=$1
awk 'BEGIN {
    srand(1); value = sprintf("%0200d", 0)
    for (key = 0; key < 400000; key++)
        printf "SET session:%d %s%s\r\n", key, value, rand() < 0.1 ? "" : " EX 4"
}' | timeout 120 redis-cli -h 127.0.0.1 -p "$port" --pipe >/dev/null
sleep 12
timeout 10 redis-cli -h 127.0.0.1 -p "$port" info memory | grep -E '^used_memory(_rss)?_human'
