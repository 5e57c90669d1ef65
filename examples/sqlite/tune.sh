#!/bin/sh
# Finds sqlite3's allocator, and writes it with a report to ./tuned. Arguments go to `heapsmith tune`.
# Set HEAPSMITH if heapsmith is not on the PATH.
set -eu
"$(dirname "$0")/workload.sh" "${ROWS:-100000}" 2 120 |
    "${HEAPSMITH:-heapsmith}" tune -o tuned "$@" -- sqlite3 :memory:
