#!/bin/sh
# The tests' HOSTCC. Most runs of synth compile the same estimator, so each result is kept in
# $COMPILED. heapsmith has put the sources and the output in $TMPDIR.
set -eu
key=$({ echo "$*" | sed "s|$TMPDIR||g" && cat "$TMPDIR"/*.c; } | sha256sum)
kept=$COMPILED/${key%% *}
[ ! -f "$kept" ] || exec cp "$kept" "$TMPDIR/output"
cc "$@"
mkdir -p "$COMPILED"
cp "$TMPDIR/output" "$kept.$$"
mv "$kept.$$" "$kept"
