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

/* Hot groups share one more, so that they fill huge pages together. */
enum { ALL_ARENAS = ARENA_COUNT + HAS_HOT_GROUPS };
static struct arena arenas[ALL_ARENAS];

/* Other fork handlers may allocate while this thread holds every lock. */
static PER_THREAD bool is_forking;

static inline struct arena *arena_of(const void *block)
{
    return (struct arena *)((char *)segment_of(block)->heap - offsetof(struct arena, heap));
}

/* A process cannot gain a thread while its only one is in here. */
static inline void arena_lock(struct arena *arena)
{
    if (!HAS_ONE_THREAD && LIKELY(!is_forking))
        pthread_mutex_lock(&arena->lock);
}

static inline void arena_unlock(struct arena *arena)
{
    if (!HAS_ONE_THREAD && LIKELY(!is_forking))
        pthread_mutex_unlock(&arena->lock);
}

/* glibc's fork takes the lock on its list of streams after these handlers, and a thread that has
 * that lock can be waiting on one in malloc. So it has to be taken first. */
#ifdef __GLIBC__
void _IO_list_lock(void), _IO_list_unlock(void), _IO_list_resetlock(void);
#define STREAM_LIST(operation) _IO_list_##operation()
#else
#define STREAM_LIST(operation) (void)0
#endif

static inline void before_fork(void)
{
    STREAM_LIST(lock);
    for (struct arena *arena = arenas; arena < arenas + ALL_ARENAS; arena++)
        pthread_mutex_lock(&arena->lock);
    is_forking = true;
}

static inline void unlock_after_fork(void)
{
    is_forking = false;
    for (struct arena *arena = arenas; arena < arenas + ALL_ARENAS; arena++)
        pthread_mutex_unlock(&arena->lock);
}

static inline void after_fork_in_parent(void)
{
    unlock_after_fork();
    STREAM_LIST(unlock);
}

static inline void after_fork_in_child(void)
{
    unlock_after_fork();
    STREAM_LIST(resetlock);
}

/* The first with the fewest threads, so that a new thread reuses what an ended one left. */
static inline struct arena *arena_join(void)
{
    struct arena *quietest = arenas;
    for (struct arena *arena = arenas + 1; arena < arenas + ARENA_COUNT && quietest->thread_count;
         arena++)
        if (arena->thread_count < quietest->thread_count)
            quietest = arena;
    quietest->thread_count++;
    return quietest;
}

static inline void arena_leave(struct arena *arena)
{
    arena_lock(arena);
    if (--arena->thread_count == 0 &&
        arena->heap.high_bytes - arena->heap.used_bytes > RETAINED_BYTES)
        heap_trim(&arena->heap);
    arena_unlock(arena);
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
    COUNT(flushes, block != NULL);
    while (block) {
        struct arena *arena = arena_of(block);
        arena_lock(arena);
        do {
            struct free_block *next = next_of(block);
            pool_give(&arena->heap, &arena->pools[size_class], block);
            block = next;
        } while (block && arena_of(block) == arena);
        arena_unlock(arena);
    }
}

static inline void arenas_trim(void)
{
    for (struct arena *arena = arenas; arena < arenas + ALL_ARENAS; arena++) {
        arena_lock(arena);
        heap_trim(&arena->heap);
        arena_unlock(arena);
    }
}
