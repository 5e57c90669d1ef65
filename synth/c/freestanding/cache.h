#pragma once
#include "cores.h"

/* ==== The cache: a short list per class =======================================================
 * A list is filled from a single span and, when it overflows, emptied whole. So it holds either
 * neighbours or blocks that were in use a moment ago. A list with no block and no room sends every
 * call to the slow path: that is the state of class 0, and of all lists if time must be bounded. */

static struct {
    struct free_block *first[CLASS_COUNT];
    uint32_t room[CLASS_COUNT];
    size_t next_scavenge_bytes;
} cache;

FAST_PATH void *cache_pop(size_t size_class)
{
    struct free_block *block = cache.first[size_class];
    cache.first[size_class] = next_of(block);
    cache.room[size_class]++;
    return block;
}

FAST_PATH void cache_push(size_t size_class, struct free_block *block)
{
    set_next(block, cache.first[size_class]);
    cache.first[size_class] = block;
    cache.room[size_class]--;
}

SLOW_PATH void cache_flush(size_t size_class)
{
    struct free_block *block = cache.first[size_class];
    cache.first[size_class] = NULL;
    cache.room[size_class] = cache_limit(size_class);
    COUNT(flushes, block != NULL);
    give_to_spans(size_class, block);
}

/* Each cached block may be all that keeps a span from emptying. A class with few spans has little
 * to give, and remaking its spans would only leave holes. */
SLOW_PATH void cache_flush_all(bool only_if_busy)
{
    for (size_t size_class = 1; size_class < CLASS_COUNT; size_class++) {
        if (only_if_busy && !pools[size_class].is_busy)
            continue;
        if (cache.first[size_class])
            cache_flush(size_class);
        for (unsigned core = 0; HAS_CORE_CACHES && core < CORE_COUNT; core++)
            core_flush(core, size_class);
    }
}

/* Done each time the heap has grown by another step. */
static inline void cache_scavenge(void)
{
    if (!HAS_CACHES || LIKELY(heaps_used_bytes() <= cache.next_scavenge_bytes))
        return;
    cache.next_scavenge_bytes =
        heaps_used_bytes() + SCAVENGE_BYTES + heaps_used_bytes() / SCAVENGE_SHARE;
    cache_flush_all(true);
}

/* Fills an empty list halfway, and returns one more block; NULL if there is no room for a span. */
static inline void *cache_refill(struct heap *heap, size_t size_class)
{
    unsigned limit = cache_limit(size_class);
    struct batch batch = pool_take(heap, &pools[size_class], (unsigned)size_class, limit / 2 + 1);
    if (batch.count) {
        cache.first[size_class] = next_of(batch.first);
        cache.room[size_class] = limit - (batch.count - 1);
    }
    return batch.first;
}

/* Frees a block whose list has no room. */
static inline void cache_overflow(size_t size_class, struct free_block *block)
{
    if (cache_limit(size_class)) {
        cache_flush(size_class);
        cache_push(size_class, block);
    } else {
        set_next(block, NULL);
        cache.first[size_class] = block;
        cache_flush(size_class);
    }
}
