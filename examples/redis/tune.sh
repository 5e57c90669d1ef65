#!/bin/sh
# Finds redis-server's allocator, and writes it with a report to ./tuned. Arguments go to `heapsmith tune`.
# Set HEAPSMITH if heapsmith is not on the PATH, and PORT if 6399 is taken.
set -eu
here=$(dirname "$0")
export client="$here/client.sh" requests="${REQUESTS:-100000}"

# shellcheck disable=SC2016 # the shell that runs the client expands them
exec "${HEAPSMITH:-heapsmith}" tune -o tuned --drive '"$client" "$requests" 100000 3' \
    --metric '^"SET","([0-9.]+)"' "$@" -- "$here/server.sh"
