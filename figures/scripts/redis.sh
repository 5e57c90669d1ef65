#!/bin/sh
# redis-server under redis-benchmark. `workloads.rs` describes the arguments.
set -eu
case $1 in
run)
    shift 2
    exec "$@" redis-server --bind 127.0.0.1 --port "$PORT" --save '' --loglevel warning
    ;;
client)
    if [ "$2" = flushed ]; then
        "$EXAMPLES/redis/client.sh" 400000 1000000 100 >/dev/null
        timeout 60 redis-cli -h 127.0.0.1 -p "$PORT" flushall >/dev/null
        sleep 12
        timeout 60 redis-cli -h 127.0.0.1 -p "$PORT" info memory | sed -n 's/^used_memory_rss:\([0-9]*\).*/\1/p'
        exit
    fi
    case $2 in
    training) "$EXAMPLES/redis/client.sh" 60000 50000 16 ;;
    held-out) "$EXAMPLES/redis/client.sh" 100000 100000 3 ;;
    timed) "$EXAMPLES/redis/client.sh" 50000 100000 3 ;;
    esac >/dev/null
    # The keys are random and the last pipeline overshoots, so only the values can be compared.
    timeout 60 redis-cli -h 127.0.0.1 -p "$PORT" lrange mylist 0 9999 | cksum
    ;;
esac
