#!/bin/sh
# As build.sh, on the heap that `heapsmith tune` asks for in HEAPSMITH_LIBRARY.
set -eu
here=$(dirname "$0")
library=${HEAPSMITH_LIBRARY:-}
if [ -z "$library" ]; then
    set -- "$@" "$here/first_heap.c"
elif [ -f "$library/heapsmith_guest.c" ]; then
    set -- "$@" -I"$library" "$here/first_heap.c" "$library/heapsmith_guest.c"
else
    set -- "$@" -I"$library" "$here/generated_heap.c" "$library/heapsmith_alloc.c"
fi
exec "$here/build.sh" "$@"
