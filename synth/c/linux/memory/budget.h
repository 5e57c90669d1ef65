#pragma once
#include "heap.h"

/* ==== The budget: how many idle pages all heaps together may keep =============================
 * It is RETAINED_BYTES, a share of what is in use, and what it has learnt: pages that were released
 * and then needed again raise it. A fall that passes the budget is likely to last, so most of it is
 * then released. Each free releases only one slice, so none stalls. The caller holds the heap's lock. */

enum {
    RETAINED_SHARE = 8, /* 1/8 of the used bytes */
    /* It learns at most this much at a time, or as much as it has learnt already. So one repeat of a
     * large peak does not pin all of it. */
    QUICKLY_LEARNT_BYTES = 64 << 20,
    KEPT_AFTER_PAYING = 8,
    /* A heap reports changes of this size, so that threads seldom write to the totals. */
    REPORTED_STEP = 64 << 10,
    /* A slice ends at either of these. */
    SLICE_BYTES = 1 << 20,
    SLICE_RUNS = 16,
};

/* Threads may race to change the last three. They only steer, so a lost change does no harm. */
static _Alignas(CACHE_LINE_BYTES) struct {
    _Atomic size_t used_bytes, idle_bytes;
    _Atomic size_t released_bytes; /* and not needed again so far */
    _Atomic size_t learnt_bytes;
    _Atomic bool is_paying; /* it was passed, and 1/KEPT_AFTER_PAYING of it is yet to be reached */
} budget;

/* Returns by how much it could lower it. */
static inline size_t take_from(_Atomic size_t *total, size_t most)
{
    size_t before = *total, taken = smaller(before, most);
    if (taken)
        *total = before - taken;
    return taken;
}

/* If so many more bytes are needed soon, the budget rises by as many. */
static inline void note_released(size_t bytes)
{
    size_t most = larger(QUICKLY_LEARNT_BYTES, budget.learnt_bytes);
    budget.released_bytes = smaller(budget.released_bytes + bytes, most);
}

SLOW_PATH void heap_report(struct heap *heap)
{
    /* The differences wrap, and so subtract, where a figure has fallen. */
    budget.used_bytes += heap->used_bytes - heap->reported.used_bytes;
    budget.idle_bytes += heap->idle_bytes - heap->reported.idle_bytes;
    size_t growth =
        heap->written_bytes - smaller(heap->reported.written_bytes, heap->written_bytes);
    if (BUDGET_LEARNS)
        budget.learnt_bytes += take_from(&budget.released_bytes, growth);
    if (heap->used_bytes > heap->reported.used_bytes && budget.is_paying)
        budget.is_paying = false;
    heap->reported.used_bytes = heap->used_bytes;
    heap->reported.written_bytes = heap->written_bytes;
    heap->reported.idle_bytes = heap->idle_bytes;
}

static inline bool is_a_step_apart(size_t first, size_t second)
{
    return first - second + REPORTED_STEP > 2 * REPORTED_STEP;
}

static inline void heap_report_news(struct heap *heap)
{
    if (UNLIKELY(is_a_step_apart(heap->used_bytes, heap->reported.used_bytes) ||
                 is_a_step_apart(heap->idle_bytes, heap->reported.idle_bytes)))
        heap_report(heap);
}

/* Whether the process is over budget, and this heap has enough to give. */
static inline bool heap_owes_pages(const struct heap *heap)
{
    if (heap->idle_bytes < REPORTED_STEP)
        return false;
    size_t allowed = RETAINED_BYTES + budget.learnt_bytes + budget.used_bytes / RETAINED_SHARE;
#ifdef ON_ELF_LOADER
    allowed += plentiful_bytes / PLENTIFUL_SHARE;
#endif
    return budget.idle_bytes > (budget.is_paying ? allowed / KEPT_AFTER_PAYING : allowed);
}

/* The first page of the free chunk that ends the segment. If it has none, or cannot shrink, a page
 * that is past all others. */
static inline size_t first_page_of_tail(struct segment *segment)
{
    struct chunk *last = chunk_at(segment, LAST_TAG_OFFSET);
    if (!last->free_bytes_below || segment->is_fixed)
        return page_at(segment, last);
    return pages_inside(segment, chunk_at(last, -(ptrdiff_t)last->free_bytes_below) + 1, last)
        .first;
}

/* The end of a segment is unmapped. Other pages stay mapped, as a hole. */
static inline void release_pages(struct heap *heap, struct segment *segment, struct pages pages)
{
    char *start = page_start(segment, pages.first);
    bool is_released = true;
    COUNT(shootdowns, !HAS_ONE_THREAD); /* the kernel has to interrupt the other threads' cores */
    if (pages.first >= first_page_of_tail(segment)) {
        pages.end = segment->mapped_bytes >> segment->page_log2;
        segment_shrink(segment, (size_t)(start - (char *)segment));
    } else {
        segment_expect_holes(segment);
        is_released = system_release(whole_pages_in(start, page_start(segment, pages.end)));
    }
    /* Locked pages stay written, but no longer count as idle, so they are not tried again. */
    struct page_changes changes = mark_pages(segment, pages, !is_released);
    heap->written_bytes -= changes.written_bytes;
    heap->idle_bytes -= changes.idle_bytes;
}

/* Gives one slice of idle pages back to the kernel, of at most about `most_bytes`. It takes the
 * highest, which the heap would use last. Returns their bytes. */
SLOW_PATH size_t heap_release(struct heap *heap, size_t most_bytes)
{
    size_t before = heap->idle_bytes, runs = 0;
    for (struct segment *segment = heap->segments; segment; segment = segment->next) {
        while (segment->idle_pages && runs++ < SLICE_RUNS &&
               before - heap->idle_bytes < smaller(most_bytes, SLICE_BYTES)) {
            struct pages run = highest_idle_run(segment);
            size_t most_pages =
                larger((most_bytes - (before - heap->idle_bytes)) >> segment->page_log2, 1);
            run.first = run.end - smaller(run.end - run.first, most_pages);
            release_pages(heap, segment, run);
        }
    }
    heap->least_idle_bytes = smaller(heap->least_idle_bytes, heap->idle_bytes);
    heap_report(heap);
    return before - heap->idle_bytes;
}

/* Releases a slice, and more while it has not reached `least_bytes`. Returns whether more is owed. */
static inline bool heap_pay(struct heap *heap, size_t least_bytes)
{
    size_t paid = 0;
    budget.is_paying = true;
    do
        paid += heap_release(heap, HUGE_PAGE_BYTES);
    while (paid < least_bytes && heap_owes_pages(heap));
    note_released(paid);
    bool owes_more = heap_owes_pages(heap);
    budget.is_paying = owes_more;
    return owes_more;
}

/* A heap that has stopped growing does not need the rest of its last huge page. What it uses of that
 * page then lies on small ones, so a large heap keeps the rest. */
static inline void heap_release_unreached(struct heap *heap, bool has_stopped)
{
    enum { LEAST_UNREACHED_BYTES = 256 << 10, UNREACHED_SHARE = 32 };
    size_t least = larger(LEAST_UNREACHED_BYTES, heap->used_bytes / UNREACHED_SHARE);
    for (struct segment *segment = heap->segments; segment; segment = segment->next) {
        if ((has_stopped || segment->prepared_bytes == segment->prepared_bytes_seen) &&
            segment_unreached_bytes(segment) >= least && !segment->is_fixed)
            segment_shrink(segment, segment->prepared_bytes);
        segment->prepared_bytes_seen = segment->prepared_bytes;
    }
}

/* Releases all that it can, including what was mapped ahead. */
static inline void heap_trim(struct heap *heap)
{
    for (struct segment *segment = heap->segments; segment; segment = segment->next) {
        size_t tail = first_page_of_tail(segment);
        release_pages(heap, segment, (struct pages){tail, tail});
        while (segment->idle_pages)
            release_pages(heap, segment, highest_idle_run(segment));
    }
    heap->least_idle_bytes = 0;
    heap_report(heap);
}
