#pragma once
#include "spans.h"

/* ==== Arenas: a heap and its spans behind one lock ============================================
 * A thread allocates from one arena and frees to whichever a block came from. Nothing but fork
 * holds two locks at once. */

struct arena {
    _Alignas(64) struct heap heap;
    pthread_mutex_t lock; /* all zeroes is PTHREAD_MUTEX_INITIALIZER in glibc and musl */
    _Atomic unsigned thread_count;
    size_t next_scavenge_bytes;
    struct span_pool pools[CLASS_COUNT];
};

static struct arena arenas[ARENA_COUNT];

/* Other fork handlers may allocate while this thread holds every lock. */
static PER_THREAD bool is_forking;

static inline struct arena *arena_of(const void *block)
{
    return (struct arena *)((char *)segment_of(block)->heap - offsetof(struct arena, heap));
}

static inline void arena_lock(struct arena *arena)
{
    if (LIKELY(!is_forking))
        pthread_mutex_lock(&arena->lock);
}

static inline void arena_unlock(struct arena *arena)
{
    if (LIKELY(!is_forking))
        pthread_mutex_unlock(&arena->lock);
}

static inline void before_fork(void)
{
    for (struct arena *arena = arenas; arena < arenas + ARENA_COUNT; arena++)
        arena_lock(arena);
    is_forking = true;
}

static inline void after_fork(void)
{
    is_forking = false;
    for (struct arena *arena = arenas; arena < arenas + ARENA_COUNT; arena++)
        arena_unlock(arena);
}

/* The first with the fewest threads, so that a new thread reuses what an ended one left. */
static inline struct arena *arena_join(void)
{
    struct arena *quietest = arenas;
    for (struct arena *arena = arenas + 1; arena < arenas + ARENA_COUNT && quietest->thread_count; arena++)
        if (arena->thread_count < quietest->thread_count)
            quietest = arena;
    quietest->thread_count++;
    return quietest;
}

/* True each time the locked arena has grown by another step. */
static inline bool arena_wants_scavenge(struct arena *arena)
{
    size_t used_bytes = arena->heap.used_bytes;
    if (LIKELY(used_bytes <= arena->next_scavenge_bytes))
        return false;
    arena->next_scavenge_bytes = used_bytes + SCAVENGE_BYTES + used_bytes / 128;
    return true;
}

/* Returns a list of blocks of one class to their spans. */
static inline void arenas_take_back(struct free_block *block, unsigned size_class)
{
    while (block) {
        struct arena *arena = arena_of(block);
        arena_lock(arena);
        do {
            struct free_block *next = block->next;
            pool_give(&arena->heap, &arena->pools[size_class], block);
            block = next;
        } while (block && arena_of(block) == arena);
        arena_unlock(arena);
    }
}

static inline void arenas_release(void)
{
    for (struct arena *arena = arenas; arena < arenas + ARENA_COUNT; arena++) {
        arena_lock(arena);
        heap_release(&arena->heap);
        arena_unlock(arena);
    }
}
