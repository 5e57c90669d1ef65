#!/bin/sh
# Records sqlite3 on two inputs, as training.hst and held-out.hst in the current folder.
set -eu
here=$(dirname "$0")
heapsmith=${HEAPSMITH:-heapsmith}

"$here/workload.sh" 60000 1 80 >training.sql
"$here/workload.sh" 100000 2 120 >held-out.sql
for input in training held-out; do
    "$heapsmith" record -o $input.hst -- sqlite3 :memory: <$input.sql >$input.answers
done
