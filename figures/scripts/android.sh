#!/bin/sh
# Imports the earlier half of a log's calls as training.hst, and the later half as held-out.hst.
# The later half leaves out the frees of earlier blocks. Usage: android.sh LOG
set -eu
"$HEAPSMITH" import --format android "$1" -o whole.hst
"$HEAPSMITH" export whole.hst -o whole.txt
awk -v half=$(($(wc -l <whole.txt) / 2)) '
    $1 !~ /^(malloc|calloc|memalign|realloc|free)$/ { print >"training.txt"; print >"held-out.txt"; next }
    { print >(NR <= half ? "training.txt" : "held-out.txt") }' whole.txt
for input in training held-out; do
    "$HEAPSMITH" import $input.txt -o $input.hst
done
rm whole.hst ./*.txt
