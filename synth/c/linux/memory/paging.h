#pragma once
#include "segments.h"

/* ==== Paging: fewer faults where the heap is dense ============================================
 * A segment fills from the bottom. Small blocks are written to as soon as they are made, so the
 * pages just ahead of them are asked for early: as a huge page, or else a few in one call. A large
 * block may stay sparse, and is left to fault. */

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14; an older one refuses it, at no harm */
#endif

enum { LARGEST_DENSE = 32 << 10, LEAST_POPULATED = 16 << 10 };

enum heap_role { HEAP_FIRST, HEAP_FURTHER, HEAP_HOT };

/* A huge page wastes up to 2 MiB. Use one if the traces say that the heap will fill it, or if the
 * heap is so large that 2 MiB does not matter. A heap's first 4 MiB get none, or a program smaller
 * than the traces would take half as much again. Only growth by small blocks counts. */
static inline bool deserves_huge_page(size_t dense_bytes, enum heap_role role)
{
    if (role == HEAP_HOT)
        return true;
    return dense_bytes >= HUGE_PAGE_BYTES * 3 / 2 &&
           ((role == HEAP_FIRST && dense_bytes + HUGE_PAGE_BYTES <= HUGE_BELOW_BYTES) ||
            (HUGE_FROM_BYTES > 0 && dense_bytes > HUGE_FROM_BYTES));
}

/* For small blocks. Call it once `needed_bytes` are mapped, and before anything past
 * `prepared_bytes` is touched. Returns the bytes that it took for dense. */
SLOW_PATH size_t segment_prepare(struct segment *segment, size_t needed_bytes, size_t dense_bytes,
                                 enum heap_role role)
{
    size_t start = segment->prepared_bytes, end = round_up(needed_bytes, page_bytes());
    size_t next_huge = round_up(start, HUGE_PAGE_BYTES);
    size_t ahead = smaller(POPULATED_BYTES, dense_bytes / 32) & ~(page_bytes() - 1);
    /* What is more than a span is an alignment's gap. */
    if (HUGE_PAGES || end - start > (UINT8_MAX + 4) * GRANULE_BYTES + page_bytes()) {
        segment->prepared_bytes = (uint32_t)end;
        return 0;
    }
    if (end > next_huge && deserves_huge_page(dense_bytes, role) &&
        segment_grow(segment, next_huge + HUGE_PAGE_BYTES, 0)) {
        segment->asks_for_huge_pages = true;
        system_advise((char *)segment + next_huge, HUGE_PAGE_BYTES, MADV_HUGEPAGE);
        end = next_huge + HUGE_PAGE_BYTES;
    } else if (ahead >= LEAST_POPULATED) {
        size_t furthest = smaller(round_up(end, HUGE_PAGE_BYTES), segment->mapped_bytes);
        end = larger(end, smaller(start + ahead, furthest));
        system_advise((char *)segment + start, end - start, MADV_POPULATE_WRITE);
    }
    segment->prepared_bytes = (uint32_t)end;
    return end - start;
}

/* Turn huge pages off before returning memory. Otherwise the kernel would refill the holes to
 * rebuild a huge page. Whole huge pages stay. */
static inline void segment_expect_holes(struct segment *segment)
{
    if (segment->asks_for_huge_pages)
        system_advise(segment, segment->mapped_bytes, MADV_NOHUGEPAGE);
    segment->asks_for_huge_pages = false;
}
