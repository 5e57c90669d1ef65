#!/bin/sh
# memcached with four threads. `workloads.rs` describes the arguments.
set -eu
case $1 in
prepare)
    /usr/bin/python3 "$INPUTS/memcached_requests.py" training 1 60000 16 300
    /usr/bin/python3 "$INPUTS/memcached_requests.py" held-out 2 100000 32 600
    ln -s held-out.requests timed.requests
    ln -s held-out.requests crowded.requests
    ;;
run)
    threads=4
    [ "$2" != crowded ] || threads=16
    shift 2
    # Nothing is evicted within this limit, so the answers do not depend on timing.
    exec "$@" memcached -l 127.0.0.1 -p "$PORT" -U 0 -t "$threads" -m 1024 -u "$(id -un)"
    ;;
client) exec timeout 120 /usr/bin/python3 -S "$INPUTS/send.py" "$PORT" "$2".requests/* ;;
esac
