#include "threads/cache.h"
#include "core/checker.h"

/* ==== Inspection: the checker and the statistics, if they are compiled in ===================== */

#ifdef HEAPSMITH_CHECKER
/* Idle pages must be written, and lie wholly inside free chunks, since they may be released. */
static const char *check_idle_pages(struct segment *segment)
{
    size_t in_free_chunks = 0, in_all = 0;
    for (struct chunk *chunk = chunk_at(segment, FIRST_CHUNK_OFFSET), *next; chunk->bytes;
         chunk = next) {
        next = chunk_at(chunk, chunk_bytes(chunk));
        struct pages pages = pages_inside(segment, chunk + 1, next);
        for (; chunk->bytes & CHUNK_FREE && pages.first < pages.end; pages.first++)
            in_free_chunks +=
                is_idle_page(segment, pages.first) && is_written_page(segment, pages.first);
    }
    for (size_t word = 0; word < sizeof segment->pages / sizeof *segment->pages; word++)
        in_all += bits_in(segment->pages[word].idle);
    return in_all == in_free_chunks && in_all == segment->idle_pages
               ? NULL
               : "the record of idle pages is wrong: a block was freed twice";
}

static const char *check_arena(struct arena *arena)
{
    struct census census = {0, 0};
    for (struct segment *segment = arena->heap.segments; segment; segment = segment->next) {
        const char *fault = check_chunks(chunk_at(segment, FIRST_CHUNK_OFFSET),
                                         chunk_at(segment, LAST_TAG_OFFSET), &census);
        if (fault || (fault = check_idle_pages(segment)))
            return fault;
    }
    return check_bins(&arena->heap, census);
}

ENTRY_POINT const char *heapsmith_check(void)
{
    const char *fault = NULL;
    /* It keeps the spans of this thread's cached blocks from being thinned meanwhile. */
    lock(&decay_lock);
    for (struct arena *arena = arenas; arena < END_OF_ARENAS && !fault; arena++) {
        lock(&arena->lock);
        arena_collect_all(arena);
        fault = check_arena(arena);
        arena_unlock(arena);
    }
    for (size_t size_class = 1; size_class < CLASS_COUNT && !fault; size_class++)
        fault =
            check_list(list_heads[size_class], size_class,
                       INBOX_REFILL_FACTOR * size_classes[size_class].cached_blocks, &(size_t){0});
    unlock(&decay_lock);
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
