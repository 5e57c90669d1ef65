#!/bin/sh
# Builds SQLite and Redis from the same sources and options, with the plugin into traced-bin and
# without it into plain-bin.
set -eu
export CFLAGS='-O2 -g'
"$(dirname "$0")/sqlite.sh" prepare
for program in sqlite redis; do
    mkdir plain traced
    (cd plain && CC=clang "$EXAMPLES/$program/build.sh") &
    (cd traced && "$EXAMPLES/$program/build.sh")
    wait $!
    for build in plain traced; do
        mkdir -p $build-bin
        mv $build/bin/* $build-bin
        rm -r $build
    done
done
