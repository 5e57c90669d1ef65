#!/bin/bash
# Opens windows on Redis, PostgreSQL and a threaded program while each is under load, first by joining
# it and then after a paused start. Between the windows, it kills a heapsmith at a random moment.
#
#     windows.sh [WINDOWS]
#
# It needs heapsmith on the path, and must run as root, since PostgreSQL runs as its own user.
set -euo pipefail
windows=${1:-100}
port=${PORT:-6411}
programs=$(cd "$(dirname "$0")/../../cli/tests/programs" && pwd)
postgres=$(dirname "$(realpath "$(command -v postgres || echo /usr/lib/postgresql/*/bin/postgres)")")
work=$(mktemp -d)
chmod 755 "$work"
cd "$work"
export XDG_CACHE_HOME=$work/cache PGDATABASE=postgres
# shellcheck disable=SC2046 # one word per process
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -rf "$work"' EXIT

retry() {
    for _ in $(seq 50); do
        timeout 60 "$@" >>log 2>&1 && return
        sleep 0.2
    done
    return 1
}

# Prints a row for the process with this id.
watch() {
    local name=$1 process=$2 whole=0 calls=0 found before
    resident() { awk '/^RssAnon/ { print $2 }' "/proc/$process/status"; }
    before=$(resident)
    for _ in $(seq "$windows"); do
        if heapsmith record --pid "$process" --duration 100ms --one-trace -o window.hst 2>>log &&
            found=$(heapsmith info window.hst --json | jq -e 'select(.truncated | not) | .allocations + .frees | select(. > 0)'); then
            whole=$((whole + 1)) calls=$((calls + found))
        fi
        mkdir killed
        TMPDIR=$work/killed timeout --foreground -s KILL "0.0$((RANDOM % 3))$((RANDOM % 9 + 1))" \
            heapsmith record --pid "$process" -o killed/window.hst 2>>log || true
        rm -rf killed
    done 2>/dev/null
    printf '| %s | %s | %d of %d | %d | %d to %d | ' "$name" "$way" "$whole" "$windows" $((calls / windows)) "$before" "$(resident)"
}

try_redis() {
    "${start[@]}" redis-server --bind 127.0.0.1 --port "$port" --save '' >>log 2>&1 &
    local server=$!
    retry redis-cli -p "$port" set kept 42 || return
    timeout 600 redis-benchmark -p "$port" -q -l -t set,get -r 10000 >>log &
    local client=$!
    sleep 1
    watch Redis $server
    kill $client
    test "$(timeout 5 redis-cli -p "$port" get kept)" = 42 && kill $server && wait $server && echo 'yes |'
}

try_postgres() {
    local as_postgres=(setpriv --reuid postgres --regid postgres --clear-groups) client=(-h 127.0.0.1 -p "$port" -U postgres)
    install -d -o postgres "$way"
    "${as_postgres[@]}" "$postgres/initdb" -N -D "$way" >>log 2>&1
    "${start[@]}" "${as_postgres[@]}" "$postgres/postgres" -D "$way" -h 127.0.0.1 -p "$port" -k '' -F >>log 2>&1 &
    local server=$!
    retry "$postgres/pgbench" "${client[@]}" -i -q || return
    timeout 600 "$postgres/pgbench" "${client[@]}" -T 590 >>log 2>&1 &
    local load=$!
    sleep 1
    ask() { timeout 20 "$postgres/psql" "${client[@]}" -At -c "$1"; }
    watch PostgreSQL "$(ask "select pid from pg_stat_activity where application_name = 'pgbench'")"
    kill $load
    test "$(ask 'select (select sum(abalance) from pgbench_accounts) = (select sum(delta) from pgbench_history)')" = t &&
        kill -INT $server && wait $server && echo 'yes |'
}

try_threads() {
    rm -f ready stop
    cc -O2 -fno-builtin -pthread "$programs/service.c" -o service
    "${start[@]}" ./service threads >>log 2>&1 &
    local process=$!
    retry test -e ready || return
    watch threads $process
    touch stop
    wait $process && echo 'yes |'
}

echo '| service | way | whole windows | calls in each | anonymous KiB | sound afterwards |'
echo '|---|---|---|---|---|---|'
for way in joined paused; do
    start=()
    [ $way = joined ] || start=(heapsmith record --paused --)
    for try in try_redis try_postgres try_threads; do
        $try || { echo 'no |' && tail log && exit 1; }
    done
done
