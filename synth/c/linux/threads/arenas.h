#pragma once
#include "process/locks.h"
#include "memory/budget.h"
#include "inbox.h"
#include "memory/draining.h"
#include "memory/mixed_spans.h"

/* ==== Arenas: a heap and its spans behind one lock ============================================
 * Each thread has a home among them. The first few threads get one each, and later ones share, until
 * they get in each other's way. So arenas follow how many threads run at once, not how many exist. */

struct arena {
    _Alignas(CACHE_LINE_BYTES) struct heap heap;
    struct lock lock;
    unsigned last_user; /* the number of the thread that allocated from it last */
    size_t next_scavenge_bytes;
    size_t small_bytes; /* of blocks that have left their spans, cached ones too */
    size_t large_bytes; /* of chunks that are not spans */
    size_t loose_bytes_before, loose_bytes_thinned; /* see "Decay" */
    size_t loose_bytes_drained;                     /* when it last looked for sparse spans */
    struct span_pool pools[CLASS_COUNT];
    struct inbox inbox;
    /* Other threads read these two often, so they lie apart from what changes often. */
    _Alignas(CACHE_LINE_BYTES) _Atomic unsigned thread_count;
    _Atomic bool has_spare;
};

/* Hot groups share one more, so that they fill huge pages together. It comes first. */
static struct arena arenas[HAS_HOT_GROUPS + ARENA_COUNT];
#define HOT_ARENA (&arenas[0])
#define FIRST_HOME (&arenas[HAS_HOT_GROUPS])

/* Those past these have never been used. */
static _Atomic unsigned home_count = 1;
#define END_OF_ARENAS (FIRST_HOME + home_count)

/* In the child of a fork, this gets the segments that another thread was changing. Their blocks stay
 * valid, but none is taken back. */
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

/* The first home with the fewest threads, so that a new thread reuses what an ended one left. If
 * all have some, it is a new one, unless there are `most` already. */
static inline struct arena *quietest_home(size_t most)
{
    /* Under a tight limit threads share fewer arenas, which leaves room for their stacks. */
    enum { ALLOWANCE_PER_ARENA = 16 << 20 };
    unsigned count = home_count;
    struct arena *quietest = FIRST_HOME;
    for (struct arena *arena = FIRST_HOME; arena < FIRST_HOME + count; arena++)
        if (arena->thread_count < quietest->thread_count)
            quietest = arena;
    if (!quietest->thread_count || count >= smaller(most, ARENA_COUNT) ||
        count >= system_allowance() / ALLOWANCE_PER_ARENA)
        return quietest;
    /* If this fails, another thread has just added the same one. */
    atomic_compare_exchange_strong(&home_count, &(unsigned){count}, count + 1);
    return FIRST_HOME + count;
}

/* All that follow take a locked arena, unless they say otherwise. */

/* The bytes of its spans that no block is using. */
static inline size_t arena_loose_bytes(const struct arena *arena)
{
    return arena->heap.used_bytes - arena->large_bytes - arena->small_bytes;
}

/* Some are always loose, in each class's last span and at the end of every span. */
static inline bool is_much_loose(const struct arena *arena, size_t loose_bytes)
{
    enum { USUAL_LOOSE_BYTES = 256 << 10, USUAL_LOOSE_SHARE = 8 };
    return loose_bytes > USUAL_LOOSE_BYTES + arena->heap.used_bytes / USUAL_LOOSE_SHARE;
}

/* Tells the budget and other threads what has changed. */
static inline void arena_unlock(struct arena *arena)
{
    heap_report_news(&arena->heap);
    if (HAS_ONE_THREAD)
        return;
    bool has_spare =
        arena->heap.idle_bytes >= REPORTED_STEP || is_much_loose(arena, arena_loose_bytes(arena));
    if (has_spare != atomic_load_explicit(&arena->has_spare, memory_order_relaxed))
        atomic_store_explicit(&arena->has_spare, has_spare, memory_order_relaxed);
    unlock(&arena->lock);
}

/* True each time the arena has grown by another step. */
static inline bool arena_wants_scavenge(struct arena *arena)
{
    size_t used_bytes = arena->heap.used_bytes;
    if (LIKELY(used_bytes <= arena->next_scavenge_bytes))
        return false;
    arena->next_scavenge_bytes = used_bytes + SCAVENGE_BYTES + used_bytes / SCAVENGE_SHARE;
    return true;
}

static inline void arena_give_large(struct arena *arena, void *block)
{
    arena->large_bytes -= chunk_of(block)->bytes;
    heap_free(&arena->heap, block);
}

/* True while a heap that is largely loose gets looser still. So a steady one pays nothing. */
static inline bool arena_wants_draining(struct arena *arena)
{
    enum { USUAL_SWING_BYTES = 2 << 20, LOOSE_SHARE = 4 };
    size_t loose_bytes = arena_loose_bytes(arena);
    bool is_looser = loose_bytes > arena->loose_bytes_drained;
    arena->loose_bytes_drained =
        smaller(larger(arena->loose_bytes_drained, loose_bytes), loose_bytes + USUAL_SWING_BYTES);
    return is_looser && loose_bytes > USUAL_SWING_BYTES + arena->heap.used_bytes / LOOSE_SHARE;
}

/* Gives blocks of a list to their spans, up to the first that is another arena's. Returns that. */
static inline struct free_block *arena_give_small(struct arena *arena, unsigned size_class,
                                                  struct free_block *block)
{
    size_t count = 0;
    for (struct free_block *next; block && arena_of(block) == arena; block = next, count++) {
        next = next_of(block);
        size_t class_of_span = granule_of(block)->size_class;
#ifdef HAS_STREAMS
        if (is_stream(class_of_span)) {
            mixed_span_give(&arena->heap, arena->pools, block, size_classes[size_class].bytes);
            continue;
        }
#endif
        pool_give(&arena->heap, &arena->pools[class_of_span], block);
    }
    arena->small_bytes -= count * size_classes[size_class].bytes;
    if (UNLIKELY(arena_wants_draining(arena)) && has_twin(size_class))
        drain_sparse_spans(arena->pools, size_class);
    return block;
}

/* Takes up to `most` blocks out of the inbox, from the list of `size_class` on. */
SLOW_PATH void arena_collect(struct arena *arena, unsigned size_class, size_t most)
{
    /* So many at a time are still in the first-level cache when they are given back. */
    enum { BLOCKS_AT_ONCE = 64 };
    for (unsigned looked = 0; looked < CLASS_COUNT && most && inbox_bytes(&arena->inbox);
         looked++) {
        while (most && inbox_has(&arena->inbox, size_class)) {
            struct batch batch =
                inbox_take(&arena->inbox, size_class, smaller(most, BLOCKS_AT_ONCE));
            most -= batch.count;
            if (size_class)
                arena_give_small(arena, size_class, batch.first);
            else
                arena_give_large(arena, batch.first);
        }
        size_class = (size_class + 1) % CLASS_COUNT;
    }
}

/* Enough to keep up with other threads' frees, but a bound if they never stop. */
enum { MOST_COLLECTED = 1024 };

/* All that was there when it was called, since no block is smaller than a step. */
static inline void arena_collect_all(struct arena *arena)
{
    arena_collect(arena, 0, inbox_bytes(&arena->inbox) / CLASS_STEP);
}

/* Takes a block, and more for a list with this much room. Those from spans fill only half of it.
 * Those from the inbox never see their spans, and may overfill it, since taking all is cheapest. */
static inline struct batch arena_take_small(struct arena *arena, unsigned size_class, unsigned room)
{
    if (UNLIKELY(inbox_bytes(&arena->inbox)) && inbox_has(&arena->inbox, size_class)) {
        COUNT(refills, 1);
        return inbox_take(&arena->inbox, size_class, INBOX_REFILL_FACTOR * room + 1);
    }
    restock_pool(arena->pools, size_class);
    struct batch batch =
        pool_take(&arena->heap, &arena->pools[size_class], size_class, room / 2 + 1);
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
