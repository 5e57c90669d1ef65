#!/bin/sh
# Records redis-server, generates its allocator, compares that on another load, and runs Redis on it.
# Writes to the current folder. Set HEAPSMITH if heapsmith is not on the PATH, and PORT if 6399 is taken.
set -eu
here=$(dirname "$0")
heapsmith=${HEAPSMITH:-heapsmith}
library=./allocator/libheapsmith_alloc.so

"$here/record.sh"
"$heapsmith" synth training.hst -o allocator
"$heapsmith" compare held-out.hst --allocators "lib:$library,glibc,jemalloc,mimalloc,tcmalloc,tlsf"

redis() {
    timeout 60 redis-cli -h 127.0.0.1 -p "${PORT:-6399}" "$@"
}

await_info() {
    for _ in $(seq 300); do
        redis info 2>/dev/null | tr -d '\r' | grep -qx "$1" && return
        sleep 0.1
    done
    echo "Redis never reported $1" >&2
    exit 1
}

# Prints a digest of known data, after load, a background save and a reload.
digest_with_preload() (
    LD_DEBUG=bindings LD_PRELOAD=$1 "$here/server.sh" 2>bindings.log &
    server=$!
    trap 'kill $server; wait $server' EXIT
    await_info "process_id:$server"
    "$here/client.sh" "${REQUESTS:-100000}" 100000 3 >/dev/null
    redis flushall async >/dev/null
    redis eval "for i = 1, 50000 do
                    redis.call('set', 'key' .. i, string.rep('v', i % 700))
                    redis.call('rpush', 'list' .. i % 50, i)
                end" 0 >/dev/null
    redis bgsave >/dev/null
    await_info rdb_bgsave_in_progress:0
    await_info rdb_last_bgsave_status:ok
    redis debug reload nosave | grep -qx OK
    rm example.rdb
    redis debug digest
)

digest_with_preload '' >usual.digest
digest_with_preload $library >generated.digest
# The loader ignores a preload that fails, so it was asked to say where malloc was bound.
grep -q "redis-server.* to $library .*\`malloc'" bindings.log
grep -qx '[0-9a-f]*[1-9a-f][0-9a-f]*' generated.digest
cmp usual.digest generated.digest
echo "redis-server holds the same data on its generated allocator."
