#pragma once
#include "process/locks.h"
#include "core/spans.h"

/* ==== Arenas: a heap and its spans behind one lock ============================================
 * A thread allocates from one arena and frees to whichever a block came from. Nothing holds two
 * locks at once. */

struct arena {
    _Alignas(CACHE_LINE_BYTES) struct heap heap;
    pthread_mutex_t lock;
    _Atomic unsigned thread_count;
    size_t next_scavenge_bytes;
    size_t small_bytes; /* of blocks that have left their spans, cached ones too */
    size_t large_bytes; /* of chunks that are not spans */
    struct span_pool pools[CLASS_COUNT];
};

/* Hot groups share one more, so that they fill huge pages together. */
enum { ALL_ARENAS = ARENA_COUNT + HAS_HOT_GROUPS };
static struct arena arenas[ALL_ARENAS];

/* In the child of a fork, this gets the segments that another thread was changing. Their blocks stay valid, but none
 * is taken back. */
static struct arena lost_arena;

static inline struct arena *arena_of(const void *block)
{
    return (struct arena *)((char *)segment_of(block)->heap - offsetof(struct arena, heap));
}

/* NULL, with nothing locked, if the block's arena was lost. */
static inline struct arena *lock_arena_of(const void *block)
{
    heed_fork();
    struct arena *arena = arena_of(block);
    if (UNLIKELY(arena == &lost_arena))
        return NULL;
    lock_at_once(&arena->lock);
    return arena;
}

/* The first with the fewest threads, so that a new thread reuses what an ended one left. */
static inline struct arena *quietest_of(size_t count)
{
    struct arena *quietest = arenas;
    for (struct arena *arena = arenas + 1; arena < arenas + count && quietest->thread_count;
         arena++)
        if (arena->thread_count < quietest->thread_count)
            quietest = arena;
    return quietest;
}

/* Under a tight limit threads share fewer arenas, which leaves room for their stacks. */
static inline struct arena *arena_join(void)
{
    enum { ALLOWANCE_PER_ARENA = 16 << 20 };
    struct arena *arena = quietest_of(ARENA_COUNT);
    if (arena != arenas && !__atomic_load_n(&arena->heap.segments, __ATOMIC_RELAXED))
        arena = quietest_of(smaller(system_allowance() / ALLOWANCE_PER_ARENA, ARENA_COUNT));
    arena->thread_count++;
    return arena;
}

/* The last thread to leave releases the arena's free memory, if that is more than `kept_bytes`. */
static inline void arena_leave(struct arena *arena, size_t kept_bytes)
{
    lock(&arena->lock);
    if (--arena->thread_count == 0 && arena->heap.high_bytes - arena->heap.used_bytes > kept_bytes)
        heap_trim(&arena->heap);
    unlock(&arena->lock);
}

/* True each time the locked arena has grown by another step. */
static inline bool arena_wants_scavenge(struct arena *arena)
{
    size_t used_bytes = arena->heap.used_bytes;
    if (LIKELY(used_bytes <= arena->next_scavenge_bytes))
        return false;
    arena->next_scavenge_bytes = used_bytes + SCAVENGE_BYTES + used_bytes / SCAVENGE_SHARE;
    return true;
}

/* These two take a locked arena. */
static inline struct batch arena_take_small(struct arena *arena, unsigned size_class, unsigned most)
{
    struct batch batch = pool_take(&arena->heap, &arena->pools[size_class], size_class, most);
    arena->small_bytes += (size_t)batch.count * size_classes[size_class].bytes;
    return batch;
}

static inline void *arena_take_large(struct arena *arena, size_t size, size_t alignment,
                                     struct range *zeroes)
{
    void *block = heap_allocate(&arena->heap, size, alignment, zeroes);
    if (block)
        arena->large_bytes += chunk_of(block)->bytes;
    return block;
}

/* Returns a list of blocks of one class to their spans. */
static inline void arenas_take_back(struct free_block *block, unsigned size_class)
{
    COUNT(flushes, block != NULL);
    while (block) {
        struct arena *arena = lock_arena_of(block);
        if (!arena) {
            block = next_of(block);
            continue;
        }
        size_t count = 0;
        do {
            struct free_block *next = next_of(block);
            pool_give(&arena->heap, &arena->pools[size_class], block);
            block = next;
            count++;
        } while (block && arena_of(block) == arena);
        arena->small_bytes -= count * size_classes[size_class].bytes;
        unlock(&arena->lock);
    }
}

SLOW_PATH void arenas_free_large(void *block)
{
    struct arena *arena = lock_arena_of(block);
    if (!arena)
        return;
    arena->large_bytes -= chunk_of(block)->bytes;
    heap_free(&arena->heap, block);
    unlock(&arena->lock);
}

static inline void arenas_trim(void)
{
    for (struct arena *arena = arenas; arena < arenas + ALL_ARENAS; arena++) {
        lock(&arena->lock);
        heap_trim(&arena->heap);
        unlock(&arena->lock);
    }
}
