#pragma once
#include "fork.h"
#include "process/host.h"

/* ==== The thread cache: a short list per class, with no lock ==================================
 * A list is filled from a single span and, when it overflows, emptied whole. So it holds either
 * neighbours or blocks that were in use a moment ago, and never grows into a scattered heap-wide
 * free list.
 *
 * A list with no block and no room sends every call to the slow path. That is the state of
 * class 0, which stands for "no class", and of all lists before and after a thread's life. */

enum cache_state { CACHE_UNOPENED, CACHE_OPEN, CACHE_CLOSED };

/* libc frees a few blocks for a thread after its destructors have run, and those may be its first
 * calls. If they opened a cache, nothing would ever close it. */
enum { CALLS_BEFORE_OPENING = 32 };

/* Two arrays, not one of pairs, since x86 can then index each in the load itself. The header's
 * inline functions use them too. */
static PER_THREAD void *list_heads[CLASS_COUNT];
static PER_THREAD uint32_t list_rooms[CLASS_COUNT];

static PER_THREAD struct {
    struct arena *arena;
    enum cache_state state;
    unsigned early_calls;
} cache;

FAST_PATH void *cache_pop(size_t size_class)
{
    struct free_block *block = list_heads[size_class];
    list_heads[size_class] = next_of(block);
    list_rooms[size_class]++;
    return block;
}

FAST_PATH void cache_push(size_t size_class, struct free_block *block)
{
    set_next(block, list_heads[size_class]);
    list_heads[size_class] = block;
    list_rooms[size_class]--;
}

static inline unsigned cache_limit(unsigned size_class)
{
    return cache.state == CACHE_OPEN ? size_classes[size_class].cached_blocks : 0;
}

static inline void cache_flush(unsigned size_class)
{
    struct free_block *blocks = list_heads[size_class];
    list_heads[size_class] = NULL;
    list_rooms[size_class] = cache_limit(size_class);
    arenas_take_back(blocks, size_class);
}

SLOW_PATH void cache_flush_all(void)
{
    for (unsigned size_class = 1; size_class < CLASS_COUNT; size_class++)
        cache_flush(size_class);
}

/* Done as the heap grows, since each cached block may be all that keeps a span from emptying.
 * A class with few spans has little to give, and remaking its spans would only leave holes. */
SLOW_PATH void cache_scavenge(unsigned kept_class)
{
    for (unsigned size_class = 1; size_class < CLASS_COUNT; size_class++) {
        struct free_block *block = list_heads[size_class];
        if (block && size_class != kept_class &&
            __atomic_load_n(&arena_of(block)->pools[size_class].is_busy, __ATOMIC_RELAXED))
            cache_flush(size_class);
    }
}

static inline void cache_close(void *unused)
{
    (void)unused;
    bool was_open = cache.state == CACHE_OPEN;
    cache.state = CACHE_CLOSED;
    if (was_open) {
        unlist_this_thread();
        cache_flush_all();
        /* Keep room for two large buffers, which the next short-lived thread may need again. */
        arena_leave(cache.arena, RETAINED_BYTES + 2 * largest_reused_bytes());
    }
    cache.arena = arenas;
}

__attribute__((constructor)) static void prepare_process(void)
{
    static _Atomic bool started;
    if (started || atomic_exchange(&started, true) || passes_calls_on())
        return;
    start_watching_threads(cache_close);
    start_watching_forks();
}

SLOW_PATH void cache_try_open(void)
{
    if (cache.early_calls++ == 0) {
        cache.arena = arenas;
        prepare_process();
        if (service != SERVING || !watch_this_thread())
            cache.state = CACHE_CLOSED;
    } else if (cache.early_calls == CALLS_BEFORE_OPENING) {
        cache.arena = arena_join();
        cache.state = CACHE_OPEN;
        list_this_thread(list_heads);
        if (FOR_PLUGIN)
            watch_for_exit();
        cache_flush_all();
    }
}

static inline struct arena *lock_own_arena(void)
{
    if (UNLIKELY(cache.state == CACHE_UNOPENED))
        cache_try_open();
    lock(&cache.arena->lock);
    return cache.arena;
}

static inline struct arena *lock_arena_for(unsigned size_class)
{
    if (!HAS_HOT_GROUPS || !size_classes[size_class].is_hot)
        return lock_own_arena();
    if (UNLIKELY(cache.state == CACHE_UNOPENED))
        cache_try_open();
    struct arena *hot = &arenas[ALL_ARENAS - 1];
    lock(&hot->lock);
    hot->heap.is_hot = true;
    return hot;
}

static inline void unlock_after_growth(struct arena *arena, unsigned kept_class)
{
    bool scavenge = arena_wants_scavenge(arena);
    unlock(&arena->lock);
    if (scavenge)
        cache_scavenge(kept_class);
}

/* Fills an empty list up to halfway, and returns one more block; NULL if memory has run out. */
static inline void *cache_refill(unsigned size_class)
{
    struct arena *arena = lock_arena_for(size_class);
    list_rooms[size_class] = cache_limit(size_class);
    unsigned most = list_rooms[size_class] / 2 + 1;
    struct batch batch = arena_take_small(arena, size_class, most);
    unlock_after_growth(arena, size_class);
    if (batch.count > 1) {
        list_heads[size_class] = next_of(batch.first);
        list_rooms[size_class] -= batch.count - 1;
    }
    return batch.first;
}

/* Frees a block whose list has no room. More frees are likely to follow, so until its next refill
 * the list stays short. */
static inline void cache_overflow(unsigned size_class, struct free_block *block)
{
    if (UNLIKELY(cache.state == CACHE_UNOPENED))
        cache_try_open();
    cache_flush(size_class);
    if (list_rooms[size_class]) {
        list_rooms[size_class] =
            short_batch(list_rooms[size_class], size_classes[size_class].bytes);
        cache_push(size_class, block);
    } else {
        set_next(block, NULL);
        arenas_take_back(block, size_class);
    }
}
