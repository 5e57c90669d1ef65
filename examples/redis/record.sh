#!/bin/sh
# Records redis-server under two loads, as training.hst and held-out.hst in the current folder.
set -eu
here=$(dirname "$0")
heapsmith=${HEAPSMITH:-heapsmith}
export client="$here/client.sh" requests="${REQUESTS:-100000}"

# shellcheck disable=SC2016 # the shell that runs the client expands them
{
    "$heapsmith" record --one-trace -o training.hst --drive '"$client" $((requests * 3 / 5)) 50000 16' -- "$here/server.sh"
    "$heapsmith" record --one-trace -o held-out.hst --drive '"$client" "$requests" 100000 3' -- "$here/server.sh"
}
