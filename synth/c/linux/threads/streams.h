#pragma once
#include "returns.h"
#include "sharing.h"

#ifdef HAS_STREAMS
/* ==== Streams: a thread fills the holes of one mixed span, from low to high ===================
 * It has a copy of the span's vacant bits, so it needs the lock only to change spans. A hole that is
 * too small for the next block becomes a free block of its own size. A block that the next few holes
 * cannot hold comes from an ordinary span of its class. So a heap that has aged into small holes
 * behaves much as if it had no streams. */

struct cursor {
    /* The next block starts at `next`, and must end before `limit`. Both are 0 if there is no hole. */
    uintptr_t next, limit;
    uintptr_t ends; /* where the span's `ends` would start, if they went back to address 0 */
    struct mixed_span *held;
    size_t first_step; /* of the hole that is being filled */
    uint64_t holes[STEP_WORDS];
};

FAST_PATH bool cursor_has_room(const struct cursor *cursor, size_t bytes)
{
    return cursor->next + bytes < cursor->limit;
}

FAST_PATH void *cursor_cut(struct cursor *cursor, size_t bytes)
{
    uintptr_t block = cursor->next, last_byte = block + bytes - 1;
    uint64_t *word = (uint64_t *)(cursor->ends + last_byte / GRANULE_BYTES * sizeof *word);
    cursor->next = block + bytes;
    __atomic_store_n(word, *word | (uint64_t)1 << last_byte / ALIGNMENT % 64, __ATOMIC_RELAXED);
    COUNT(blocks_cut, 1);
    return (void *)block;
}

/* The first step from `step` on whose bit differs from those of `skipped`, or else MIXED_STEPS. */
FAST_PATH size_t skip_steps(const uint64_t *words, size_t step, uint64_t skipped)
{
    for (; step < MIXED_STEPS; step = (step | 63) + 1) {
        uint64_t later = (words[step / 64] ^ skipped) >> step % 64;
        if (later)
            return step + (size_t)__builtin_ctzll(later);
    }
    return MIXED_STEPS;
}

/* Strikes out what has been cut from the present hole. Returns the step at which that hole ends. */
static inline size_t cursor_leave_hole(struct cursor *cursor)
{
    uintptr_t start = (uintptr_t)cursor->held->span.start;
    flip_steps(cursor->holes, cursor->first_step,
               (cursor->next - start) / ALIGNMENT - cursor->first_step);
    return (cursor->limit - start) / ALIGNMENT;
}

/* The first from `step` on. If there is none, the span is spent. */
static inline void cursor_enter_hole(struct cursor *cursor, size_t step)
{
    uintptr_t start = (uintptr_t)cursor->held->span.start;
    COUNT(holes_entered, 1);
    cursor->first_step = skip_steps(cursor->holes, step, 0);
    cursor->next = start + cursor->first_step * ALIGNMENT;
    cursor->limit =
        start + skip_steps(cursor->holes, cursor->first_step, UINT64_MAX) * ALIGNMENT + 1;
}

static inline bool cursor_is_spent(const struct cursor *cursor)
{
    return !cursor->held || cursor->first_step == MIXED_STEPS;
}

/* The caller holds no lock. */
SLOW_PATH void cursor_let_go(struct cursor *cursor)
{
    struct arena *arena = cursor->held ? lock_arena_of(cursor->held) : NULL;
    if (arena) {
        bool passed_over = cursor_is_spent(cursor);
        cursor_leave_hole(cursor);
        arena->small_bytes -=
            mixed_span_let_go(&arena->heap, arena->pools, cursor->held, cursor->holes, passed_over);
        unlock_after_frees(arena, &(struct payment){0, false, false});
    }
    cursor->held = NULL;
    cursor->next = cursor->limit = 0;
}

/* For a cursor that holds no span, and a locked arena. It fails only if memory has run out. */
static inline void cursor_hold(struct cursor *cursor, struct arena *arena, unsigned stream_class)
{
    cursor->held = mixed_span_hold(&arena->heap, &arena->pools[stream_class], stream_class,
                                   cursor->holes, &arena->small_bytes);
    if (!cursor->held)
        return;
    cursor->ends = (uintptr_t)cursor->held->ends -
                   (uintptr_t)cursor->held->span.start / GRANULE_BYTES * sizeof(uint64_t);
    cursor_enter_hole(cursor, 0);
}

/* What it has taken from its span and not handed out. */
static inline size_t cursor_spare_bytes(const struct cursor *cursor)
{
    if (!cursor->held)
        return 0;
    size_t steps = cursor->first_step;
    for (size_t word = 0; word < STEP_WORDS; word++)
        steps += bits_in(cursor->holes[word]);
    return steps * ALIGNMENT - (cursor->next - (uintptr_t)cursor->held->span.start);
}
#endif
