#!/bin/sh
# The tests' HOSTCC. Most runs of synth compile the same estimator, so each result is kept in the
# folder that the first argument names. heapsmith has put the sources and the output in $TMPDIR.
set -eu
cache=$1
shift
key=$({ echo "$*" | sed "s|$TMPDIR||g" && cat "$TMPDIR"/*.c; } | sha256sum)
kept=$cache/${key%% *}
[ ! -f "$kept" ] || exec cp "$kept" "$TMPDIR/output"
cc "$@"
mkdir -p "$cache"
cp "$TMPDIR/output" "$kept.$$"
mv "$kept.$$" "$kept"
