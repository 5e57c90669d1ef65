#include "threads/cache.h"
#include "core/checker.h"

/* ==== Inspection: the checker and the statistics, if they are compiled in ===================== */

#ifdef HEAPSMITH_CHECKER
static const char *check_arena(struct arena *arena)
{
    struct census census = {0, 0};
    for (struct segment *segment = arena->heap.segments; segment; segment = segment->next) {
        const char *fault = check_chunks(chunk_at(segment, FIRST_CHUNK_OFFSET),
                                         chunk_at(segment, LAST_TAG_OFFSET), &census);
        if (fault)
            return fault;
    }
    return check_bins(&arena->heap, census);
}

ENTRY_POINT const char *heapsmith_check(void)
{
    const char *fault = NULL;
    for (struct arena *arena = arenas; arena < arenas + ALL_ARENAS && !fault; arena++) {
        lock(&arena->lock);
        fault = check_arena(arena);
        unlock(&arena->lock);
    }
    for (size_t size_class = 1; size_class < CLASS_COUNT && !fault; size_class++)
        fault = check_list(list_heads[size_class], size_class,
                           size_classes[size_class].cached_blocks, &(size_t){0});
    return fault;
}

__attribute__((destructor)) static void check_at_exit(void)
{
    const char *fault = heapsmith_check();
    if (fault)
        corrupted(fault);
}
#endif

#ifdef HEAPSMITH_STATISTICS
ENTRY_POINT const char *heapsmith_counter(unsigned index, unsigned long long *value)
{
    return counter_at(index, value);
}

__attribute__((destructor)) static void print_counters(void)
{
    const char *name;
    unsigned long long value;
    for (unsigned index = 0; (name = counter_at(index, &value)); index++)
        dprintf(STDERR_FILENO, "heapsmith: %s %llu\n", name, value);
}
#endif
