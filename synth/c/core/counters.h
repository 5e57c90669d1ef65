#pragma once
#include "base.h"

/* ==== Counters: compiled in with -DHEAPSMITH_STATISTICS ======================================= */

/* clang-format off */
#define EACH_COUNTER(X) \
    X(allocations) X(frees) X(refills) X(flushes) X(blocks_moved) X(spans_made) X(heap_calls) \
    X(bytes_copied) X(system_calls) X(grouped) X(locks) X(handovers) X(blocks_walked) \
    X(inbox_trips) X(shootdowns) X(blocks_cut) X(holes_entered)
/* clang-format on */

#if defined HEAPSMITH_STATISTICS || defined COUNT
#define COUNTER_FIELD(name) uint64_t name;
static struct {
    EACH_COUNTER(COUNTER_FIELD)
} counters;
#endif

#if defined HEAPSMITH_STATISTICS
#define COUNT(name, amount) (void)ADD_TO_COUNTER(counters.name, amount)

/* Returns the name of a counter and stores its value, or NULL past the last. */
static inline const char *counter_at(unsigned index, unsigned long long *value)
{
#define COUNTER_CASE(name)                                          \
    if (index-- == 0) {                                             \
        *value = __atomic_load_n(&counters.name, __ATOMIC_RELAXED); \
        return #name;                                               \
    }
    EACH_COUNTER(COUNTER_CASE)
    return NULL;
}
#elif !defined COUNT
#define COUNT(name, amount) (void)0
#endif
