#pragma once
#include "kernel.h"
#include "threads/arenas.h"

/* ==== Shortage: when free RAM runs low, the heap holds only what is in use ====================
 * The caller holds no lock. */

enum { LEAST_YIELDED = 2 * LEAST_STEP, COPIED_AT_ONCE = 256 << 10 };

static inline bool has_pages_to_yield(const struct heap *heap)
{
    size_t bytes = heap->idle_bytes;
    for (struct segment *segment = heap->segments; segment; segment = segment->next)
        bytes += segment_unreached_bytes(segment);
    return bytes >= LEAST_YIELDED;
}

RARE_PATH void yield_pages(void)
{
    must_yield_pages = false;
    for (struct arena *arena = arenas; arena < END_OF_ARENAS; arena++) {
        lock(&arena->lock);
        arena_collect_all(arena);
        if (has_pages_to_yield(&arena->heap))
            heap_trim(&arena->heap);
        arena_unlock(arena);
    }
}

/* Comes after the heap has grown, and before the new pages are written. */
static inline void heed_shortage(void)
{
    if (UNLIKELY(atomic_load_explicit(&must_yield_pages, memory_order_relaxed)))
        yield_pages();
}

/* For a block that is about to be freed. Its pages go back as they are copied, so that growing a block
 * does not take RAM for two. */
static inline void move_contents(char *to, char *from, size_t bytes)
{
    size_t done = 0;
    while (ram_is_short && bytes - done > COPIED_AT_ONCE) {
        /* A slice ends with a page. */
        size_t slice = COPIED_AT_ONCE - (uintptr_t)(from + done) % page_bytes();
        copy_contents(to + done, from + done, slice);
        system_release(whole_pages_in(from + done, from + done + slice));
        done += slice;
    }
    copy_contents(to + done, from + done, bytes - done);
}
