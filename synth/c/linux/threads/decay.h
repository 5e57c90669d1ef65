#pragma once
#include "arenas.h"
#include "memory/thinning.h"

/* ==== Decay: what has not been needed for DECAY_MS goes back to the kernel ====================
 * A round visits each arena. It empties the inbox, thins the spans if much of them has been loose
 * since the round before, and releases as many pages as were idle all that time. The work comes in
 * short steps, and no arena stays locked between them. */

enum { LEAST_STALE_BYTES = 16 << 10 };

/* It is taken before an arena's lock, and guards all that follows. */
static struct lock decay_lock;

static struct {
    struct arena *arena; /* NULL between rounds */
    enum { COLLECTING, THINNING, RELEASING } stage;
    bool is_all_stale;
    size_t blocks_to_collect, stale_bytes;
    char *next_thinned;
} decay;

/* This may be read without the lock. */
static _Atomic uint32_t last_round_ms;

/* Moves on to the first arena from this one on that has any memory. */
static inline void decay_visit(struct arena *arena)
{
    while (arena < END_OF_ARENAS && !__atomic_load_n(&arena->heap.segments, __ATOMIC_RELAXED))
        arena++;
    decay.arena = arena < END_OF_ARENAS ? arena : NULL;
    decay.stage = COLLECTING;
    decay.blocks_to_collect = decay.arena ? inbox_bytes(&arena->inbox) / CLASS_STEP : 0;
}

static inline void decay_begin_round(bool is_all_stale)
{
    last_round_ms = system_milliseconds();
    /* What is needed again only after a long time is not worth keeping. */
    take_from(&budget.released_bytes, budget.released_bytes / 2);
    decay.is_all_stale = is_all_stale;
    decay_visit(arenas);
}

/* Walking the spans again only pays if more has come loose since the last walk. */
static inline bool deserves_thinning(struct arena *arena)
{
    size_t loose_bytes = arena_loose_bytes(arena);
    size_t lasting =
        decay.is_all_stale ? loose_bytes : smaller(loose_bytes, arena->loose_bytes_before);
    arena->loose_bytes_before = loose_bytes;
    arena->loose_bytes_thinned = smaller(arena->loose_bytes_thinned, lasting);
    return is_much_loose(arena, lasting - arena->loose_bytes_thinned);
}

/* One step on the locked arena of the round. Returns false once that is done. */
static inline bool decay_arena(struct arena *arena)
{
    struct heap *heap = &arena->heap;
    size_t idle_bytes = heap->idle_bytes;
    switch (decay.stage) {
    case COLLECTING:
        if (decay.blocks_to_collect && inbox_bytes(&arena->inbox)) {
            arena_collect(arena, 0, MOST_COLLECTED);
            decay.blocks_to_collect -= smaller(decay.blocks_to_collect, MOST_COLLECTED);
            return true;
        }
        decay.stale_bytes = decay.is_all_stale ? idle_bytes : heap->least_idle_bytes;
        decay.next_thinned = (char *)heap->segments;
        decay.stage = deserves_thinning(arena) ? THINNING : RELEASING;
        return true;
    case THINNING:
        decay.next_thinned = heap_thin(heap, arena->pools, decay.next_thinned);
        decay.stale_bytes += heap->idle_bytes - idle_bytes;
        if (!decay.next_thinned) {
            arena->loose_bytes_thinned = arena_loose_bytes(arena);
            decay.stage = RELEASING;
        }
        return true;
    case RELEASING:
        if (smaller(decay.stale_bytes, idle_bytes) < LEAST_STALE_BYTES)
            break;
        size_t released_bytes = heap_release(heap, decay.stale_bytes);
        decay.stale_bytes -= smaller(decay.stale_bytes, released_bytes);
        note_released(take_from(&budget.learnt_bytes, released_bytes));
        return true;
    }
    heap->least_idle_bytes = idle_bytes;
    heap_release_unreached(heap, decay.is_all_stale);
    return false;
}

/* Needs the decay lock, and a round under way. */
SLOW_PATH void decay_step(void)
{
    heed_fork();
    struct arena *arena = decay.arena;
    if (!arena)
        return;
    lock_at_once(&arena->lock);
    bool has_more = decay_arena(arena);
    arena_unlock(arena);
    if (!has_more)
        decay_visit(arena + 1);
}

/* For a thread of the program, where there is no sweeper. Returns whether work is left. */
SLOW_PATH bool decay_in_passing(uint32_t now_ms)
{
    /* Enough to pass an arena that has nothing to do. */
    enum { STEPS = 2 };
    if (!try_lock(&decay_lock))
        return false;
    uint32_t since_ms = now_ms - last_round_ms;
    /* After a round has been missed, the program has hardly called, and so needs none of it. */
    if (!decay.arena && (int32_t)since_ms >= (int32_t)DECAY_MS)
        decay_begin_round(since_ms >= 2 * DECAY_MS);
    for (int step = 0; step < STEPS && decay.arena; step++)
        decay_step();
    bool has_more = decay.arena;
    unlock(&decay_lock);
    return has_more;
}

/* Since it was last thinned. */
static inline bool has_come_loose(const struct arena *arena)
{
    size_t loose_bytes = arena_loose_bytes(arena);
    return is_much_loose(arena, loose_bytes - smaller(arena->loose_bytes_thinned, loose_bytes));
}

/* Collects, thins and releases all that it can, and forgets what the budget has learnt. */
static inline void arenas_trim(void)
{
    lock(&decay_lock);
    decay.arena = NULL;
    for (struct arena *arena = arenas; arena < END_OF_ARENAS; arena++) {
        lock(&arena->lock);
        arena_collect_all(arena);
        if (has_come_loose(arena)) {
            for (char *next = (char *)arena->heap.segments; next;)
                next = heap_thin(&arena->heap, arena->pools, next);
            arena->loose_bytes_thinned = arena_loose_bytes(arena);
        }
        heap_trim(&arena->heap);
        arena_unlock(arena);
    }
    budget.released_bytes = budget.learnt_bytes = 0;
    unlock(&decay_lock);
}
