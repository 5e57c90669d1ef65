#!/bin/sh
# Redis and its client as one program, which lasts until the recorder around the server has ended.
# A driven server will not do: only its client is timed, and SIGTERM would cut the recorder short.
# Usage: redis-to-the-end.sh run INPUT RECORDER...
set -eu
redis() {
    timeout 60 redis-cli -h 127.0.0.1 -p "$PORT" "$@"
}
script=$(dirname "$0")/redis.sh
timeout 300 "$script" "$@" &
until redis ping >/dev/null 2>&1; do
    kill -0 $!
    sleep 0.005
done
"$script" client "$2"
redis shutdown nosave
wait $!
