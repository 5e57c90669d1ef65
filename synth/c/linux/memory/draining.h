#pragma once
#include "core/spans.h"

/* ==== Draining: a sparse span gets no new blocks while others have room =======================
 * A cache hands a freed block straight out again. So after a burst, each survivor that died would be
 * replaced on the same page, and that page would never empty. A sparse span therefore moves to its
 * class's twin, which has the same blocks but caches none. Its blocks then come home when they are
 * freed, and the fast path has nothing to test. The caller holds the lock. */

#define HAS_TWINS

static inline bool has_twin(size_t size_class)
{
    return size_class && size_class <= (size_t)TWIN_COUNT;
}

static inline unsigned twin_of(unsigned size_class)
{
    return (unsigned)FIRST_TWIN + size_class - 1;
}

/* A block in a cache or an inbox may be listed under either of the two. */
static inline UNUSED size_t without_twin(size_t size_class)
{
    size_t index = size_class - (size_t)FIRST_TWIN;
    return has_twin(index + 1) ? index + 1 : size_class;
}

static inline void span_change_class(struct span_pool *pools, struct span *span, unsigned from,
                                     unsigned to)
{
    pool_remove(&pools[from], span);
    pool_set_span_count(&pools[from], from, pools[from].span_count - 1);
    /* Other threads may be reading these. Either class will do for them. */
    for (struct granule *map = granule_of(span->start); map <= granule_of(span); map++)
        __atomic_store_n(&map->size_class, (uint8_t)to, __ATOMIC_RELAXED);
    pool_set_span_count(&pools[to], to, pools[to].span_count + 1);
    pool_append(&pools[to], span);
}

/* Looks at a few more spans of a class that has a twin. The first stays, since it is being filled. */
SLOW_PATH void drain_sparse_spans(struct span_pool *pools, unsigned size_class)
{
    enum { SPANS_AT_ONCE = 4, SPARSE_SHARE = 4 };
    struct span_pool *pool = &pools[size_class];
    struct span *first = pool->first;
    /* So does the last, which has only just got a free block, and may be about to empty. */
    for (int looked = 0; looked < SPANS_AT_ONCE && first && first->next->next != first; looked++) {
        struct span *span = first->next;
        if (span->used <= span->capacity / SPARSE_SHARE) {
            span_change_class(pools, span, size_class, twin_of(size_class));
        } else {
            pool_remove(pool, span);
            pool_append(pool, span);
            pool->first = first;
        }
    }
}

/* An empty pool takes back the span that last began to drain, so draining never makes the heap grow.
 * Returns whether the pool then has a span. */
static inline bool restock_pool(struct span_pool *pools, unsigned size_class)
{
    struct span *draining =
        !pools[size_class].first && has_twin(size_class) ? pools[twin_of(size_class)].first : NULL;
    if (draining)
        span_change_class(pools, NEWEST_SPAN_FIRST ? draining : draining->previous,
                          twin_of(size_class), size_class);
    return pools[size_class].first;
}
