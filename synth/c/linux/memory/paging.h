#pragma once
#include "density.h"
#include "segments.h"

/* ==== Paging: fewer faults where the heap is dense ============================================
 * A segment fills from its lowest address. Programs write to small blocks as soon as they get them,
 * so the pages just above will soon be needed. Those are requested early, as a huge page and as
 * several small pages in one system call. The second costs little if the first was granted, and
 * serves where the system has no huge pages. A program may never write most of a large block, so
 * unless the traces show its size to be dense, its pages are left to fault in one by one. */

enum {
    LEAST_POPULATED = 16 << 10, /* fewer pages than this do not repay a system call */
    POPULATED_SHARE = 32,       /* at most 1/32 of the dense bytes is requested early */
    LEAST_DENSE_IN_CHILD = 3 << 20,
};

/* Many children hardly allocate, so none starts on huge pages. */
static bool is_forked_child;

/* The traces tell how large the first heap will get, but not the heaps of further threads. */
enum heap_role { HEAP_FIRST, HEAP_FURTHER, HEAP_HOT };

/* A huge page wastes up to 2 MiB. Use one if the traces say that the heap will fill it, or if the
 * heap is so large that 2 MiB does not matter. A heap below HUGE_AFTER_BYTES gets none in any case,
 * because this run may be smaller than the traced ones. */
static inline bool deserves_huge_page(size_t dense_bytes, enum heap_role role)
{
    if (role == HEAP_HOT)
        return true;
    bool will_fill_it = role == HEAP_FIRST && dense_bytes + HUGE_PAGE_BYTES <= HUGE_BELOW_BYTES;
    bool is_large = HUGE_FROM_BYTES > 0 && dense_bytes > HUGE_FROM_BYTES;
    size_t least = larger(HUGE_AFTER_BYTES, is_forked_child ? LEAST_DENSE_IN_CHILD : 0);
    return dense_bytes >= least && (will_fill_it || is_large);
}

/* Requests the pages for dense blocks, up to `needed_bytes` into the segment and perhaps further.
 * Those bytes must be mapped, and nothing past `prepared_bytes` may have been touched yet. Returns
 * how many more bytes now count as dense. */
SLOW_PATH size_t segment_prepare(struct segment *segment, size_t needed_bytes, size_t dense_bytes,
                                 enum heap_role role)
{
    size_t start = segment->prepared_bytes, end = round_up(needed_bytes, page_bytes());
    size_t next_huge = round_up(start, HUGE_PAGE_BYTES), huge_end = round_up(end, HUGE_PAGE_BYTES);
    size_t ahead = smaller(POPULATED_BYTES, dense_bytes / POPULATED_SHARE) & ~(page_bytes() - 1);
    if (!HUGE_PAGES && end > next_huge && deserves_huge_page(dense_bytes, role) &&
        segment_grow(segment, huge_end, 0)) {
        segment->asks_for_huge_pages = true;
        segment->ahead_end = (uint32_t)huge_end;
        system_advise((char *)segment + next_huge, huge_end - next_huge, MADV_HUGEPAGE);
    }
    /* A dense block that is larger than a huge page may still be written only at its start. */
    if (ahead >= LEAST_POPULATED && end - start < HUGE_PAGE_BYTES) {
        /* Stop at the next 2 MiB boundary, so that a huge page can still start there. */
        size_t furthest = smaller(huge_end, segment->mapped_bytes);
        end = larger(end, smaller(start + ahead, furthest));
        system_advise((char *)segment + start, end - start, MADV_POPULATE_WRITE);
    }
    segment->prepared_bytes = (uint32_t)end;
    return end - start;
}

/* The same for a block that is not dense. */
static inline void segment_pass_over(struct segment *segment, size_t needed_bytes)
{
    segment->prepared_bytes = (uint32_t)round_up(needed_bytes, page_bytes());
}

/* What the heap has yet to reach of its last huge page, if the system granted that. */
static inline size_t segment_unreached_bytes(const struct segment *segment)
{
    size_t end = round_up(segment->prepared_bytes, HUGE_PAGE_BYTES);
    return end <= segment->ahead_end ? end - segment->prepared_bytes : 0;
}

/* Turn huge pages off before returning memory. Otherwise the kernel would refill the holes to
 * rebuild a huge page. Huge pages that get no hole are not affected. */
static inline void segment_expect_holes(struct segment *segment)
{
    if (segment->asks_for_huge_pages)
        system_advise(segment, segment->mapped_bytes, MADV_NOHUGEPAGE);
    segment->asks_for_huge_pages = false;
}
