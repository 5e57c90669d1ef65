#!/bin/sh
# Times a freestanding allocator behind one spinlock against the same with a cache for each core, on two
# threads. Run it in an empty folder, with heapsmith on the PATH.
set -eu
repository=$(dirname "$0")/../..
cc -O2 -fno-builtin -pthread "$repository/figures/inputs/threads.c" -o threads
for run in 'pipeline 4000000' 'table 3000000' 'churn 100'; do
    workload=${run% *} work=${run#* }
    heapsmith record -o training.hst -- ./threads "$workload" 2 $((work / 4)) 1
    heapsmith synth training.hst --target freestanding -o heap >/dev/null
    for variant in lock:-UHEAPSMITH_CORES caches:-DHEAPSMITH_CORES=2; do
        cc -O2 -flto -fPIC -fno-semantic-interposition -fno-builtin -shared -DHEAPSMITH_LOCK_HOOKS "${variant#*:}" -Iheap \
            heap/heapsmith_alloc.c "$repository/examples/builds/picolibc/heap.c" "$repository/figures/inputs/cores.c" \
            -o "${variant%:*}.so"
    done
    heapsmith bench --turns never --allocators lib:./lock.so,lib:./caches.so -- ./threads "$workload" 2 "$work" 2
done
