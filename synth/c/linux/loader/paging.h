#pragma once
#include "kernel.h"
#include "memory/density.h"
#include "memory/segments.h"

/* ==== Paging: fewer faults while RAM is plentiful =============================================
 * A segment fills from its lowest address, and programs write to small blocks as soon as they get
 * them. So the pages just above are taken early, in steps that grow with the heap. A program may
 * never write most of a large block, so unless the traces show its size to be dense, its pages are
 * left to fault in one by one. */

enum {
    LEAST_STEP = 64 << 10,
    STEP_GROWTH = 4, /* a step is at most four times the heap, */
    STEP_SHARE = 16, /* and 1/16 of the free RAM */
};

enum heap_role { HEAP_FIRST, HEAP_FURTHER, HEAP_HOT };

/* No segment starts on one. A step of their size gets one without asking. */
static inline bool deserves_huge_page(UNUSED size_t dense_bytes, UNUSED enum heap_role role)
{
    return false;
}

/* Takes the pages for dense blocks, up to `needed_bytes` into the segment and perhaps further. Those
 * bytes must be mapped, and nothing past `prepared_bytes` may have been touched yet. Returns how many
 * more bytes now count as dense. */
SLOW_PATH size_t segment_prepare(struct segment *segment, size_t needed_bytes, size_t dense_bytes,
                                 UNUSED enum heap_role role)
{
    size_t before = segment->prepared_bytes, needed = round_up(needed_bytes, page_bytes());
    size_t start = larger(before, segment->ahead_end);
    if (needed > start) {
        size_t free_bytes = plenty_for(needed - start);
        size_t most = smaller(STEP_GROWTH * larger(dense_bytes, LEAST_STEP), POPULATED_BYTES);
        most = smaller(most, free_bytes / STEP_SHARE);
        size_t step = (size_t)1 << (63 - __builtin_clzll(larger(most, LEAST_STEP)));
        segment->ahead_end = (uint32_t)smaller(round_up(needed, step), segment->mapped_bytes);
        if (free_bytes && POPULATED_BYTES > 0)
            system_populate((char *)segment + start, segment->ahead_end - start);
    }
    segment->prepared_bytes = (uint32_t)needed;
    return needed - before;
}

/* The same for a block that is not dense. It gives back the pages that were taken early for it. */
static inline void segment_pass_over(struct segment *segment, size_t needed_bytes)
{
    size_t start = segment->prepared_bytes, end = round_up(needed_bytes, page_bytes());
    if (end > segment->ahead_end)
        plenty_for(end - start);
    uintptr_t base = (uintptr_t)segment;
    system_release((struct range){base + start, base + smaller(end, segment->ahead_end)});
    segment->prepared_bytes = (uint32_t)end;
}

/* What the heap has yet to reach of its last step. */
static inline size_t segment_unreached_bytes(const struct segment *segment)
{
    return segment->ahead_end - smaller(segment->ahead_end, segment->prepared_bytes);
}

/* This kernel never refills a hole. */
static inline void segment_expect_holes(UNUSED struct segment *segment) {}
