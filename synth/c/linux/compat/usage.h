#pragma once
#include "routing.h"

/* ==== Usage: what the heap holds, for the functions that report it ============================
 * Blocks in other threads' caches count as in use, as they do for glibc and jemalloc. */

struct usage {
    size_t small_bytes;    /* of blocks in use that have a class */
    size_t span_bytes;     /* of the spans that hold those */
    size_t large_bytes;    /* of the segments' other blocks in use */
    size_t resident_bytes; /* of the segments: what has been used and not returned; an estimate */
    size_t mapped_bytes;   /* of the segments, with their maps */
    size_t cached_bytes;   /* by the calling thread */
    size_t direct_bytes, direct_count;
};

static inline void add_arena_usage(struct usage *usage, const struct arena *arena)
{
    size_t mapped_bytes = 0;
    size_t resident_bytes = larger(arena->heap.written_bytes, arena->heap.used_bytes);
    /* The part of the maps that describes those bytes has been written too. */
    resident_bytes += resident_bytes / GRANULE_BYTES * sizeof(struct granule);
    for (struct segment *segment = arena->heap.segments; segment; segment = segment->next) {
        mapped_bytes += segment->mapped_bytes;
        resident_bytes += segment_unreached_bytes(segment);
    }
    usage->small_bytes += arena->small_bytes;
    usage->span_bytes +=
        arena->heap.used_bytes - smaller(arena->large_bytes, arena->heap.used_bytes);
    usage->large_bytes += arena->large_bytes;
    usage->resident_bytes += resident_bytes;
    usage->mapped_bytes += larger(mapped_bytes, resident_bytes);
}

RARE_PATH struct usage measure_usage(void)
{
    struct usage usage = {.direct_bytes = direct_bytes, .direct_count = direct_count};
    for (struct arena *arena = arenas; arena < END_OF_ARENAS; arena++) {
        lock(&arena->lock);
        arena_collect_all(arena);
        add_arena_usage(&usage, arena);
        arena_unlock(arena);
    }
    add_arena_usage(&usage, &lost_arena);
    for (size_t size_class = 1; size_class < CLASS_COUNT; size_class++)
        for (struct free_block *block = list_heads[size_class]; block; block = next_of(block))
            usage.cached_bytes += size_classes[size_class].bytes;
#ifdef HAS_STREAMS
    for (size_t stream = 0; stream < STREAM_COUNT; stream++)
        usage.cached_bytes += cursor_spare_bytes(&cache.cursors[stream]);
#endif
    usage.small_bytes -= smaller(usage.cached_bytes, usage.small_bytes);
    return usage;
}

enum figure {
    NO_FIGURE,
    ALLOCATED,     /* blocks in use */
    ACTIVE,        /* the same, with all of their spans */
    RESIDENT,      /* and with the free memory that has not been returned */
    MAPPED,        /* and with all other addresses */
    KEPT,          /* free, and not returned */
    RETURNED,      /* mapped, but not resident */
    IN_SMALL,      /* the part of ALLOCATED that has a class */
    IN_LARGE,      /* and the rest */
    IN_SPANS,      /* the spans around IN_SMALL */
    FREE_IN_SPANS, /* what they have to spare, but for the next */
    CACHED,        /* by the calling thread */
};

/* In bytes, with direct blocks. */
RARE_PATH size_t figure_of(struct usage usage, enum figure figure)
{
    size_t large = usage.large_bytes + usage.direct_bytes;
    size_t spare =
        usage.span_bytes - smaller(usage.small_bytes + usage.cached_bytes, usage.span_bytes);
    const size_t figures[] = {
        [ALLOCATED] = usage.small_bytes + large,
        [ACTIVE] = usage.span_bytes + large,
        [RESIDENT] = usage.resident_bytes + usage.direct_bytes,
        [MAPPED] = usage.mapped_bytes + usage.direct_bytes,
        [KEPT] = usage.resident_bytes -
                 smaller(usage.span_bytes + usage.large_bytes, usage.resident_bytes),
        [RETURNED] = usage.mapped_bytes - usage.resident_bytes,
        [IN_SMALL] = usage.small_bytes,
        [IN_LARGE] = large,
        [IN_SPANS] = usage.span_bytes,
        [FREE_IN_SPANS] = spare,
        [CACHED] = usage.cached_bytes,
    };
    return figures[figure];
}
