#pragma once
#include "owners.h"
#include "system.h"

/* ==== Segments: aligned memory that says what lies where ======================================
 * Masking a pointer finds its segment, and the segment's map gives the size class of each
 * granule. */

struct heap;

struct segment {
    struct heap *heap;
    struct segment *next;    /* of that heap */
    uintptr_t untouched;     /* from here on it has only ever held zeroes */
    uint32_t prepared_bytes; /* see paging.h */
    bool asks_for_huge_pages;
    struct granule map[SEGMENT_BYTES / GRANULE_BYTES];
    uint64_t live[HARDENED ? SEGMENT_BYTES / CLASS_STEP / 64 : 2];
};

/* Set before the first segment of a hardened design is used. */
static _Atomic uintptr_t link_secret;

FAST_PATH struct segment *segment_of(const void *address)
{
    return (struct segment *)((uintptr_t)address & ~(uintptr_t)(SEGMENT_BYTES - 1));
}

FAST_PATH struct granule *granule_of(const void *address)
{
    return &segment_of(address)->map[(uintptr_t)address % SEGMENT_BYTES / GRANULE_BYTES];
}

FAST_PATH bool is_in_heap(const void *address)
{
    return is_owned(OWNED_SEGMENT, address);
}

FAST_PATH uint64_t *live_word(const void *address)
{
    return segment_of(address)->live + (uintptr_t)address % SEGMENT_BYTES / CLASS_STEP / 64;
}

/* Returns whether it was set. */
FAST_PATH bool flip_bit(uint64_t *word, uint64_t bit)
{
    if (HAS_ONE_THREAD)
        return !((*word ^= bit) & bit);
    return __atomic_fetch_xor(word, bit, __ATOMIC_RELAXED) & bit;
}
