#!/bin/sh
# Makes source/sqlite3.c and source/shell.c from Debian's source, unless they are there.
set -eu
[ ! -f source/shell.c ] || exit 0
"$(dirname "$0")/../debian-source.sh" sqlite3
# CC may be an instrumenting compiler, which the build's own tools do not need.
(unset CC && cd source && ./configure --disable-tcl && make sqlite3.c shell.c) >build.log
