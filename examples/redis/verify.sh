#!/bin/sh
# Builds Redis from Debian's source with a generated allocator linked in, and runs Redis's own test
# suite on it, on loopback. ALLOCATOR is a folder that `synth` wrote, or `glibc` for a baseline.
# Builds in the current folder, and only links again on a later run with the same CFLAGS.
# Set TIME_LIMIT, in seconds, if an hour is too short.
# Usage: verify.sh ALLOCATOR [RUNTEST_ARGUMENTS...]
set -eu
here=$(cd "$(dirname "$0")" && pwd)
allocator=${1:?usage: verify.sh ALLOCATOR [RUNTEST_ARGUMENTS...]}
shift

# The baseline links an empty object, since Redis rebuilds everything when its flags change.
code=$allocator/heapsmith_alloc.c
[ "$allocator" != glibc ] || code=/dev/null
# shellcheck disable=SC2086 # each may be several words
${CC:-cc} -std=c11 -O2 -g ${ALLOCATOR_CFLAGS:-} -c -x c "$code" -o heapsmith_alloc.o

[ -f source/runtest ] || "$here/../debian-source.sh" redis
rm -f source/src/redis-server source/src/redis-cli source/src/redis-benchmark
make -C source/src -j"$(nproc)" MALLOC=libc USE_SYSTEMD=no OPTIMIZATION="${CFLAGS:--O2}" \
    REDIS_LDFLAGS=../../heapsmith_alloc.o >build.log 2>&1 || { tail -20 build.log >&2; exit 1; }

# If the C library's own calls go to the server's malloc, so do everyone's.
if [ "$allocator" != glibc ] && ! LD_DEBUG=bindings source/src/redis-server --version 2>&1 |
    grep -q "libc\.so.* to source/src/redis-server .*\`malloc'"; then
    echo "The allocator did not replace malloc in redis-server." >&2
    exit 1
fi

cd source
# The suite looks for a free port by listening on every address: Tcl takes its 127.0.0.1 for the
# name of a callback.
sed -i 's/socket -server 127\.0\.0\.1 /socket -server unused -myaddr 127.0.0.1 /' tests/support/util.tcl
# The list of tests to leave out is for this release; another may add some that leave loopback.
grep -q 'REDIS_VERSION "7\.0\.' src/version.h ||
    echo "beyond-loopback.txt was written for Redis 7.0, so check it against this release." >&2
while read -r name; do
    case $name in
    '' | '#'*) ;;
    *) set -- "$@" --skiptest "$name" ;;
    esac
done <"$here/beyond-loopback.txt"
timeout --kill-after=10 "${TIME_LIMIT:-3600}" ./runtest --clients "$(nproc)" "$@" \
    --config bind 127.0.0.1 --config pidfile redis.pid </dev/null &
# timeout has a process group of its own, which an interrupt reaches only if it is passed on.
suite=$!
trap 'kill $suite' INT TERM
wait $suite
echo "Redis passes its own tests on $allocator."
