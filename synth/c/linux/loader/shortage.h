#pragma once
#include "kernel.h"
#include "memory/direct.h"
#include "threads/decay.h"

/* ==== Shortage: when free RAM runs low, the heap holds only what is in use ====================
 * The caller holds no lock. */

enum { LEAST_YIELDED = 2 * LEAST_STEP, COPIED_AT_ONCE = 256 << 10, UNCLAIMED_BYTES = 4 << 20 };

/* The least that the heap has claimed since it last yielded. */
static _Atomic size_t least_claimed_bytes;

/* Whether or not the program has written them yet. */
static inline size_t claimed_bytes(void)
{
    return budget.used_bytes + budget.idle_bytes + direct_bytes;
}

static inline bool has_pages_to_yield(struct arena *arena)
{
    lock(&arena->lock);
    size_t bytes = arena->heap.idle_bytes + inbox_bytes(&arena->inbox);
    for (struct segment *segment = arena->heap.segments; segment; segment = segment->next)
        bytes += segment_unreached_bytes(segment);
    bool has_any = bytes >= LEAST_YIELDED || has_come_loose(arena);
    arena_unlock(arena);
    return has_any;
}

RARE_PATH void yield_pages(void)
{
    must_yield_pages = false;
    for (struct arena *arena = arenas; arena < END_OF_ARENAS; arena++)
        if (has_pages_to_yield(arena))
            arenas_trim();
    plentiful_bytes = 0;
    least_claimed_bytes = claimed_bytes();
}

/* Comes after the heap has grown, and before the new pages are written. */
static inline void heed_shortage(void)
{
    size_t claimed = claimed_bytes();
    bool is_over = claimed + UNCLAIMED_BYTES > most_free_bytes;
    if (is_over != is_overcommitted)
        is_overcommitted = is_over;
    if (claimed < least_claimed_bytes)
        least_claimed_bytes = claimed;
    if (UNLIKELY(must_yield_pages || (is_over && claimed > least_claimed_bytes + LEAST_YIELDED)))
        yield_pages();
}

/* For a block that is about to be freed. Its pages go back as they are copied, so that growing a block
 * does not take RAM for two. */
static inline void move_contents(char *to, char *from, size_t bytes)
{
    size_t done = 0;
    bool is_short = bytes > COPIED_AT_ONCE && !plenty_for(bytes);
    heed_shortage();
    while (is_short && bytes - done > COPIED_AT_ONCE) {
        /* A slice ends with a page. */
        size_t slice = COPIED_AT_ONCE - (uintptr_t)(from + done) % page_bytes();
        copy_contents(to + done, from + done, slice);
        system_release(whole_pages_in(from + done, from + done + slice));
        done += slice;
    }
    copy_contents(to + done, from + done, bytes - done);
}
