#pragma once
#include "system.h"

/* ==== Segments: aligned memory that says what lies where ======================================
 * Masking a pointer finds its segment, and the segment's map gives the size class of each
 * granule. */

struct heap;

struct segment {
    struct heap *heap;
    uintptr_t untouched; /* from here on it has only ever held zeroes */
    struct granule map[SEGMENT_BYTES / GRANULE_BYTES];
};

FAST_PATH struct segment *segment_of(const void *address)
{
    return (struct segment *)((uintptr_t)address & ~(uintptr_t)(SEGMENT_BYTES - 1));
}

FAST_PATH struct granule *granule_of(const void *address)
{
    return &segment_of(address)->map[(uintptr_t)address % SEGMENT_BYTES / GRANULE_BYTES];
}
