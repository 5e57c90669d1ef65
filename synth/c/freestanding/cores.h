#pragma once
#include "design.h"
#include "core/spans.h"

/* ==== A cache for each core: compiled in with -DHEAPSMITH_CORES=N =============================
 * malloc and free use these without the heap's lock. Whoever uses one first takes its flag, and
 * nobody waits for a flag. So an interrupt, or a thread that has moved to another core, finds it
 * taken and goes through the lock instead. */

static struct span_pool pools[CLASS_COUNT];

static inline unsigned cache_limit(size_t size_class)
{
    return HAS_CACHES ? size_classes[size_class].cached_blocks : 0;
}

/* Takes a whole list. The caller holds the heap's lock. */
static inline void give_to_spans(size_t size_class, struct free_block *block)
{
    for (struct free_block *next; block; block = next) {
        next = next_of(block);
        pool_give(heap_of(block), &pools[size_class], block);
    }
}

/* Hardening and counting change shared words in each call, so they need the lock. */
#if defined HEAPSMITH_CORES && !defined HEAPSMITH_STATISTICS
#ifndef HEAPSMITH_LOCK_HOOKS
#error "HEAPSMITH_CORES needs HEAPSMITH_LOCK_HOOKS"
#endif
enum { CORE_COUNT = HEAPSMITH_CORES, HAS_CORE_CACHES = HAS_CACHES && !HARDENED };
#else
enum { CORE_COUNT = 1, HAS_CORE_CACHES = false };
#endif

/* A list with no room sends the next free to the lock, which is how each starts. */
static struct core_cache {
    _Alignas(2 * CACHE_LINE_BYTES) bool is_taken;
    uint16_t room[CLASS_COUNT];
    struct free_block *first[CLASS_COUNT];
} core_caches[CORE_COUNT];

FAST_PATH struct core_cache *core_try(unsigned core)
{
    struct core_cache *own = &core_caches[core % CORE_COUNT];
    return __atomic_exchange_n(&own->is_taken, true, __ATOMIC_ACQUIRE) ? NULL : own;
}

FAST_PATH void core_release(struct core_cache *own)
{
    __atomic_store_n(&own->is_taken, false, __ATOMIC_RELEASE);
}

/* NULL if it has none to give. */
FAST_PATH void *core_pop(unsigned core, size_t size_class)
{
    struct core_cache *own = core_try(core);
    if (UNLIKELY(!own))
        return NULL;
    struct free_block *block = own->first[size_class];
    if (LIKELY(block)) {
        own->first[size_class] = next_of(block);
        own->room[size_class]++;
    }
    core_release(own);
    return block;
}

/* Returns whether it took the block. */
FAST_PATH bool core_push(unsigned core, size_t size_class, struct free_block *block)
{
    struct core_cache *own = core_try(core);
    if (UNLIKELY(!own))
        return false;
    bool has_room = own->room[size_class];
    if (LIKELY(has_room)) {
        set_next(block, own->first[size_class]);
        own->first[size_class] = block;
        own->room[size_class]--;
    }
    core_release(own);
    return has_room;
}

/* For these, the caller holds the heap's lock. */
static inline void core_flush(unsigned core, size_t size_class)
{
    struct core_cache *own = core_try(core);
    if (!own)
        return;
    give_to_spans(size_class, own->first[size_class]);
    own->first[size_class] = NULL;
    own->room[size_class] = (uint16_t)cache_limit(size_class);
    core_release(own);
}

static inline void core_refill(unsigned core, size_t size_class)
{
    struct core_cache *own = core_try(core);
    if (!own)
        return;
    if (!own->first[size_class]) {
        struct heap *heap = heap_in(size_classes[size_class].is_hot);
        unsigned limit = cache_limit(size_class);
        struct batch batch =
            pool_take(heap, &pools[size_class], (unsigned)size_class, limit / 2 + 1);
        own->first[size_class] = batch.first;
        own->room[size_class] = (uint16_t)(limit - batch.count);
    }
    core_release(own);
}
