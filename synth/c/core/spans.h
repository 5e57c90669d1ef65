#pragma once
#include "links.h"

/* ==== Spans: runs of granules cut into blocks of one class ====================================
 * Each span has its own free list, so blocks handed out together lie together. An empty span
 * goes straight back to the heap, for any class to use. The caller holds the lock.
 *
 *     | block | block | block | ... | tail | struct span | tag of the next chunk |
 *     ^ granule boundary                                        granule boundary ^ */

struct IN_HEAP span {
    struct span *next, *previous; /* in a ring, while it has a block to give */
    struct free_block *freed;
    char *start; /* the first block; in the first granule, but not always at its start */
    uint16_t used;
    uint16_t carved; /* blocks past these have never been touched */
    uint16_t capacity;
};

enum { SPAN_OVERHEAD = sizeof(struct span) + TAG_BYTES };

_Static_assert(SPAN_OVERHEAD == 48 && GRANULE_BYTES == 1024,
               "the design's span sizes assume these");
_Static_assert(CLASS_COUNT <= UINT8_MAX + 1 && MOST_SPAN_GRANULES <= UINT8_MAX + 1,
               "the map has a byte for each");

/* The spans of one class. */
struct span_pool {
    /* The next to give blocks. The design says whether that is the oldest, which has had longest
     * to collect freed blocks, or the newest, which is likelier to be in the CPU's cache. */
    struct span *first;
    uint32_t span_count;
    bool is_busy; /* it has outgrown its first spans; may be read without the lock */
};

/* A NULL-terminated list of blocks. */
struct batch {
    struct free_block *first;
    unsigned count;
};

static inline struct span *span_of(const void *block)
{
    uintptr_t last_granule = (uintptr_t)block / GRANULE_BYTES + granule_of(block)->to_span_end;
    return (struct span *)((last_granule + 1) * GRANULE_BYTES - SPAN_OVERHEAD);
}

static inline char *granule_start(const void *address)
{
    return (char *)((uintptr_t)address & -(uintptr_t)GRANULE_BYTES);
}

static inline void pool_append(struct span_pool *pool, struct span *span)
{
    if (!pool->first)
        pool->first = span->previous = span;
    else
        span->previous = pool->first->previous;
    span->next = pool->first;
    span->previous->next = span;
    span->next->previous = span;
    if (NEWEST_SPAN_FIRST)
        pool->first = span;
}

static inline void pool_remove(struct span_pool *pool, struct span *span)
{
    span->previous->next = span->next;
    span->next->previous = span->previous;
    if (pool->first == span)
        pool->first = span->next == span ? NULL : span->next;
}

static inline void pool_set_span_count(struct span_pool *pool, unsigned size_class, uint32_t count)
{
    const struct size_class *design = &size_classes[size_class];
    pool->span_count = count;
    __atomic_store_n(&pool->is_busy, (size_t)count * design->first_span_kib >= design->span_kib,
                     __ATOMIC_RELAXED);
}

static inline bool span_create_of(struct heap *heap, struct span_pool *pool, unsigned size_class,
                                  size_t granules)
{
    const struct size_class *design = &size_classes[size_class];
    char *start = heap_allocate_span(heap, granules * GRANULE_BYTES - TAG_BYTES, design->bytes);
    if (!start)
        return false;
    COUNT(spans_made, 1);
    struct granule *map = granule_of(start);
    for (size_t index = 0; index < granules; index++)
        map[index] = (struct granule){(uint8_t)size_class, (uint8_t)(granules - 1 - index)};

    uint32_t room = (uint32_t)(granules * GRANULE_BYTES - SPAN_OVERHEAD);
    struct span *span = (struct span *)(start + room);
    *span = (struct span){.start = start, .capacity = (uint16_t)(room / design->bytes)};
    pool_set_span_count(pool, size_class, pool->span_count + 1);
    pool_append(pool, span);
    return true;
}

static inline size_t next_span_granules(const struct span_pool *pool, unsigned size_class)
{
    const struct size_class *design = &size_classes[size_class];
    return pool->is_busy ? design->span_kib : design->first_span_kib;
}

static inline bool span_create(struct heap *heap, struct span_pool *pool, unsigned size_class)
{
    return span_create_of(heap, pool, size_class, next_span_granules(pool, size_class));
}

SLOW_PATH void span_destroy(struct heap *heap, struct span_pool *pool, struct span *span)
{
    pool_remove(pool, span);
    struct granule *map = granule_of(span->start);
    pool_set_span_count(pool, map->size_class, pool->span_count - 1);
    memset(map, 0, (map->to_span_end + 1u) * sizeof *map);
    heap_free(heap, granule_start(span->start));
}

static inline struct batch span_take_freed(struct span *span, unsigned most)
{
    struct batch batch = {span->freed, (unsigned)(span->carved - span->used)};
    span->freed = NULL;
    if (batch.count > most) {
        struct free_block *last = batch.first;
        for (batch.count = 1; batch.count < most; batch.count++)
            last = next_of(last);
        span->freed = next_of(last);
        set_next(last, NULL);
    }
    return batch;
}

enum { SHORT_BATCH_BYTES = 4096, LEAST_SHORT_BATCH = 16 };

/* Limits a batch, so that its blocks stay in the first-level cache while they are linked. */
static inline unsigned short_batch(unsigned most, uint32_t block_bytes)
{
    return (unsigned)smaller(most, larger(SHORT_BATCH_BYTES / block_bytes, LEAST_SHORT_BATCH));
}

static inline struct batch span_carve(struct span *span, uint32_t block_bytes, unsigned most)
{
    most = short_batch(most, block_bytes);
    char *block = span->start + span->carved * block_bytes;
    struct batch batch = {(struct free_block *)block,
                          (unsigned)smaller(most, span->capacity - span->carved)};
    for (unsigned index = 1; index < batch.count; index++, block += block_bytes)
        set_next((struct free_block *)block, (struct free_block *)(block + block_bytes));
    set_next((struct free_block *)block, NULL);
    span->carved += batch.count;
    return batch;
}

/* Takes between one and `most` blocks, all from one span; none if memory has run out. */
static inline struct batch pool_take(struct heap *heap, struct span_pool *pool, unsigned size_class,
                                     unsigned most)
{
    if (!pool->first && !span_create(heap, pool, size_class))
        return (struct batch){NULL, 0};
    struct span *span = pool->first;
    struct batch batch = span->freed ? span_take_freed(span, most)
                                     : span_carve(span, size_classes[size_class].bytes, most);
    COUNT(refills, 1);
    COUNT(blocks_moved, batch.count);
    span->used += batch.count;
    if (span->used == span->capacity)
        pool_remove(pool, span);
    return batch;
}

static inline void pool_give(struct heap *heap, struct span_pool *pool, struct free_block *block)
{
    struct span *span = span_of(block);
    COUNT(blocks_moved, 1);
    set_next(block, span->freed);
    span->freed = block;
    if (span->used == span->capacity)
        pool_append(pool, span);
    if (--span->used == 0)
        span_destroy(heap, pool, span);
}
