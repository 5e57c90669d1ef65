#!/bin/sh
# Records sqlite3 on two inputs, as training.hst and held-out.hst in the current folder.
set -eu
here=$(dirname "$0")
heapsmith=${HEAPSMITH:-heapsmith}
rows=${ROWS:-100000}

"$here/workload.sh" $((rows * 3 / 5)) 1 80 >training.sql
"$here/workload.sh" "$rows" 2 120 >held-out.sql
for input in training held-out; do
    "$heapsmith" record -o $input.hst -- sqlite3 :memory: <$input.sql >$input.answers
done
