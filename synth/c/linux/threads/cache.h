#pragma once
#include "fork.h"
#include "streams.h"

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
    struct tenant tenant;
    enum cache_state state;
    unsigned early_calls;
    unsigned halvings; /* of each list's limit */
    bool is_decaying;  /* its lists are shut, so that each call does a step of a round */
#ifdef HAS_STREAMS
    struct cursor cursors[STREAM_COUNT];
#endif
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

static inline bool cache_is_shut(void)
{
    return cache.state != CACHE_OPEN || cache.is_decaying;
}

static inline unsigned cache_limit(unsigned size_class)
{
    return cache_is_shut() ? 0 : size_classes[size_class].cached_blocks >> cache.halvings;
}

/* If that leaves the process over budget, the list gets no room, so that the next free pays more. */
static inline void cache_flush(unsigned size_class)
{
    struct free_block *blocks = list_heads[size_class];
    list_heads[size_class] = NULL;
    bool has_debt = return_small(blocks, size_class, cache.tenant.home);
    list_rooms[size_class] = has_debt ? 0 : cache_limit(size_class);
}

SLOW_PATH void cache_flush_all(void)
{
    for (unsigned size_class = 1; size_class < CLASS_COUNT; size_class++)
        cache_flush(size_class);
#ifdef HAS_STREAMS
    for (unsigned stream = 0; stream < STREAM_COUNT; stream++)
        cursor_let_go(&cache.cursors[stream]);
#endif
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
        tenant_leave(&cache.tenant);
    }
    cache.tenant = (struct tenant){.home = FIRST_HOME};
    if (HAS_SWEEPER && !FOR_PLUGIN && system_is_main_thread())
        dismiss_sweeper();
}

static inline void cache_rejoin(void)
{
    if (cache.state == CACHE_OPEN) {
        cache.tenant.home->thread_count++;
        open_caches++;
    }
}

__attribute__((constructor)) static void prepare_process(void)
{
    static _Atomic bool started;
    if (started || atomic_exchange(&started, true) || passes_calls_on())
        return;
    last_round_ms = system_milliseconds();
    system_forget_chore();
    start_watching_threads(cache_close);
    start_watching_forks(cache_rejoin);
}

SLOW_PATH void cache_try_open(void)
{
    if (cache.early_calls++ == 0) {
        cache.tenant.home = FIRST_HOME;
        prepare_process();
        if (service != SERVING || !watch_this_thread())
            cache.state = CACHE_CLOSED;
    } else if (cache.early_calls == CALLS_BEFORE_OPENING) {
        tenant_join(&cache.tenant);
        cache.state = CACHE_OPEN;
        cache.halvings = halvings_for(&cache.tenant.pace);
        list_this_thread(list_heads, &cache);
        if (FOR_PLUGIN)
            watch_for_exit();
        cache_flush_all();
    }
}

SLOW_PATH void cache_look_at_clock(void)
{
    uint32_t now_ms = pace_look(&cache.tenant.pace);
    cache.halvings = halvings_for(&cache.tenant.pace);
    bool was_decaying = cache.is_decaying;
    bool is_due = was_decaying || now_ms - last_round_ms >= DECAY_MS;
    cache.is_decaying = is_due && !has_sweeper() && decay_in_passing(now_ms);
    if (cache.is_decaying)
        cache.tenant.pace.calls_to_next_look = 0;
    if (cache.is_decaying && !was_decaying)
        cache_flush_all();
    if (cache.state == CACHE_OPEN && UNLIKELY(may_start_sweeper()))
        consider_sweeper(now_ms);
}

/* It may call malloc. */
static inline void cache_keep_house(void)
{
    if (UNLIKELY(cache.tenant.pace.calls_to_next_look-- == 0))
        cache_look_at_clock();
}

static inline struct arena *cache_lock_arena(struct wish wish)
{
    if (UNLIKELY(cache.state == CACHE_UNOPENED))
        cache_try_open();
    return lock_arena_for(&cache.tenant, wish);
}

static inline void unlock_after_growth(struct arena *arena, unsigned kept_class)
{
    bool scavenge = arena_wants_scavenge(arena);
    arena_unlock(arena);
    if (scavenge)
        cache_scavenge(kept_class);
}

/* Fills an empty list, and returns one more block; NULL if memory has run out. */
static inline void *cache_refill(unsigned size_class)
{
    struct arena *arena = cache_lock_arena((struct wish){size_class, 0, 0});
    cache.tenant.pace.trips++;
    list_rooms[size_class] = cache_limit(size_class);
    struct batch batch = arena_take_small(arena, size_class, list_rooms[size_class]);
    unlock_after_growth(arena, size_class);
    if (batch.count > 1) {
        list_heads[size_class] = next_of(batch.first);
        list_rooms[size_class] -= (uint32_t)smaller(batch.count - 1, list_rooms[size_class]);
    }
    return batch.first;
}

#ifdef HAS_STREAMS
/* Moves on to a later hole of the same span. Returns whether that has room for a block of the class. */
static inline bool cache_change_hole(size_t size_class)
{
    enum { HOLES_TRIED = 16 };
    const struct size_class *design = &size_classes[size_class];
    struct cursor *cursor = &cache.cursors[design->stream - 1];
    for (int tried = 0; tried < HOLES_TRIED && !cursor_is_spent(cursor); tried++) {
        size_t steps = (cursor->limit - cursor->next) / ALIGNMENT;
        size_t class_of_rest = steps ? class_by_steps_in[design->stream - 1][steps - 1] : 0;
        if (list_rooms[class_of_rest])
            cache_push(class_of_rest, cursor_cut(cursor, steps * ALIGNMENT));
        cursor_enter_hole(cursor, cursor_leave_hole(cursor));
        if (cursor_has_room(cursor, design->bytes))
            return true;
    }
    return false;
}

/* The same for another span, if this one is spent. */
static inline bool cache_change_span(size_t size_class)
{
    const struct size_class *design = &size_classes[size_class];
    struct cursor *cursor = &cache.cursors[design->stream - 1];
    if (cache_is_shut() || !cursor_is_spent(cursor))
        return false;
    cursor_let_go(cursor);
    unsigned stream_class = LAST_CLASS_WITH_BLOCKS + design->stream;
    struct arena *arena = cache_lock_arena((struct wish){stream_class, 0, 0});
    cache.tenant.pace.trips++;
    cursor_hold(cursor, arena, stream_class);
    unlock_after_growth(arena, 0);
    return cursor_has_room(cursor, design->bytes) || cache_change_hole(size_class);
}
#endif

/* Frees a block whose list has no room. More frees are likely to follow, so until its next refill
 * the list stays short. */
static inline void cache_overflow(unsigned size_class, struct free_block *block)
{
    if (UNLIKELY(cache.state == CACHE_UNOPENED))
        cache_try_open();
    cache.tenant.pace.trips++;
    if (list_heads[size_class] && cache_limit(size_class)) {
        cache_flush(size_class);
        /* The block that was freed last is the likeliest to be in the CPU's cache, so it stays. */
        list_rooms[size_class] += !list_rooms[size_class];
        cache_push(size_class, block);
    } else {
        set_next(block, list_heads[size_class]);
        list_heads[size_class] = block;
        cache_flush(size_class);
    }
    list_rooms[size_class] = short_batch(list_rooms[size_class], size_classes[size_class].bytes);
}
