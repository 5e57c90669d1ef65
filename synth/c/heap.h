#pragma once
#include "chunks.h"
#include "paging.h"

/* ==== The heap: a coalescing back end for spans and for sizes that have no class ==============
 * The caller holds the lock. */

enum {
    FIRST_CHUNK_OFFSET = sizeof(struct segment) + TAG_BYTES,
    /* A last tag, which is never free, ends the chunks. It is written at once, which would spoil a
     * huge page, so the addresses around it stay unused. */
    LAST_TAG_OFFSET = SEGMENT_BYTES - HUGE_PAGE_BYTES + TAG_BYTES,
    WHOLE_SEGMENT_CHUNK = LAST_TAG_OFFSET - FIRST_CHUNK_OFFSET,
    SMALLEST_RELEASED = 8 << 10,
    MOST_LEARNT_RETENTION = 64 << 20,
};

_Static_assert(sizeof(struct segment) % ALIGNMENT == 0, "payloads are aligned");
_Static_assert(SEGMENT_BYTES <= 1 << (BIN_COUNT / BINS_PER_DOUBLING + 7), "every chunk has a bin");

struct heap {
    size_t used_bytes;
    size_t high_bytes;       /* the most used since memory last went back to the system */
    size_t released_bytes;   /* what went back and has not been needed again */
    size_t learnt_retention; /* what went back and was: keep that much more next time */
    size_t dense_growth;     /* by small blocks, ever */
    struct segment *segments;
    struct bins bins;
    bool is_hot;
};

/* The one that grew first, which is usually the main thread's. */
static struct heap *_Atomic first_heap;

static inline enum heap_role role_of(const struct heap *heap)
{
    if (HAS_HOT_GROUPS && heap->is_hot)
        return HEAP_HOT;
    return heap == first_heap ? HEAP_FIRST : HEAP_FURTHER;
}

static inline size_t heap_dense_bytes(const struct heap *heap)
{
    return smaller(heap->dense_growth, heap->used_bytes);
}

SLOW_PATH struct chunk *heap_add_segment(struct heap *heap, bool will_be_dense)
{
    struct segment *segment = (struct segment *)system_map(SEGMENT_BYTES, SEGMENT_BYTES, 0);
    if (!segment)
        return NULL;
    size_t plain_from = HUGE_PAGES ? LAST_TAG_OFFSET - TAG_BYTES : 0;
    system_advise((char *)segment + plain_from, SEGMENT_BYTES - plain_from, MADV_NOHUGEPAGE);
    if (role_of(heap) != HEAP_HOT)
        atomic_compare_exchange_strong(&first_heap, &(struct heap *){NULL}, heap);
    /* Or each thread that allocates at all would cost a huge page. */
    if (HUGE_PAGES && role_of(heap) == HEAP_FURTHER && !heap->segments)
        system_advise(segment, HUGE_PAGE_BYTES, MADV_NOHUGEPAGE);
    if (HARDENED && !link_secret)
        atomic_compare_exchange_strong(&link_secret, &(uintptr_t){0}, system_random());
    bool is_huge = will_be_dense && deserves_huge_page(heap_dense_bytes(heap), role_of(heap));
    if (is_huge)
        system_advise(segment, HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    if (HARDENED)
        system_guard((char *)segment + round_up(LAST_TAG_OFFSET, page_bytes()), true);

    struct chunk *chunk = chunk_at(segment, FIRST_CHUNK_OFFSET);
    segment->heap = heap;
    segment->next = heap->segments;
    segment->untouched = (uintptr_t)(chunk + 1);
    segment->prepared_bytes =
        is_huge ? HUGE_PAGE_BYTES : (uint32_t)round_up(FIRST_CHUNK_OFFSET, page_bytes());
    segment->asks_for_huge_pages = is_huge;
    heap->segments = segment;
    chunk_add_free(&heap->bins, chunk, WHOLE_SEGMENT_CHUNK, CHUNK_RELEASED);
    set_owned(OWNED_SEGMENT, segment, true);
    return chunk;
}

/* Its one chunk is free. */
static inline void heap_remove_segment(struct heap *heap, struct segment *segment)
{
    struct segment **link = &heap->segments;
    while (*link != segment)
        link = &(*link)->next;
    *link = segment->next;
    bins_remove(&heap->bins, chunk_at(segment, FIRST_CHUNK_OFFSET));
    set_owned(OWNED_SEGMENT, segment, false);
    system_unmap(segment, SEGMENT_BYTES);
}

/* Comes before `bytes` from `chunk` on are taken, and the next chunk's links written. */
static inline void heap_prepare(struct heap *heap, struct chunk *chunk, size_t bytes, bool is_dense)
{
    size_t needed_bytes = smaller((uintptr_t)chunk % SEGMENT_BYTES + bytes + sizeof *chunk,
                                  LAST_TAG_OFFSET - TAG_BYTES);
    struct segment *segment = segment_of(chunk);
    if (LIKELY(needed_bytes <= segment->prepared_bytes))
        return;
    if (is_dense)
        heap->dense_growth +=
            segment_prepare(segment, needed_bytes, heap_dense_bytes(heap), role_of(heap));
    else
        segment->prepared_bytes = (uint32_t)round_up(needed_bytes, page_bytes());
}

/* Accounts for `chunk` having grown by `bytes`. */
static inline void heap_note_growth(struct heap *heap, struct chunk *chunk, size_t bytes)
{
    struct segment *segment = segment_of(chunk);
    uintptr_t past_next_links = (uintptr_t)chunk + chunk->bytes + sizeof *chunk;
    segment->untouched = larger(segment->untouched, past_next_links);

    heap->used_bytes += bytes;
    if (heap->used_bytes <= heap->high_bytes)
        return;
    size_t needed_again = smaller(heap->used_bytes - heap->high_bytes, heap->released_bytes);
    heap->released_bytes -= needed_again;
    heap->learnt_retention = smaller(heap->learnt_retention + needed_again, MOST_LEARNT_RETENTION);
    heap->high_bytes = heap->used_bytes;
}

static inline struct range releasable_pages(struct chunk *chunk)
{
    return whole_pages_in(chunk + 1, chunk_at(chunk, chunk_bytes(chunk)));
}

/* Returns the pages of all large free chunks to the system. */
SLOW_PATH void heap_release(struct heap *heap)
{
    for (unsigned bin = bin_of(SMALLEST_RELEASED); bin < BIN_COUNT;
         bin = bins_next(&heap->bins, bin + 1)) {
        for (struct chunk *chunk = heap->bins.heads[bin], *next; chunk; chunk = next) {
            next = chunk->next;
            if (chunk_bytes(chunk) == WHOLE_SEGMENT_CHUNK && heap->segments->next) {
                heap_remove_segment(heap, segment_of(chunk));
            } else if (!(chunk->bytes & CHUNK_RELEASED)) {
                segment_expect_holes(segment_of(chunk));
                if (system_release(releasable_pages(chunk)))
                    chunk->bytes |= CHUNK_RELEASED;
            }
        }
    }
    heap->released_bytes += heap->high_bytes - heap->used_bytes;
    heap->high_bytes = heap->used_bytes;
}

/* Releases memory and forgets what past use had taught it to keep. */
static inline void heap_trim(struct heap *heap)
{
    heap_release(heap);
    heap->released_bytes = heap->learnt_retention = 0;
}

static inline void *heap_take(struct heap *heap, size_t size, size_t alignment,
                              struct range *zeroes, bool is_dense)
{
    uint32_t bytes = chunk_bytes_for(size);
    struct chunk *source = bins_find(&heap->bins, bytes, alignment);
    if (!source && !(source = heap_add_segment(heap, is_dense)))
        return NULL;
    if (zeroes)
        *zeroes = source->bytes & CHUNK_RELEASED
                      ? releasable_pages(source)
                      : (struct range){segment_of(source)->untouched, UINTPTR_MAX};
    COUNT(heap_calls, 1);
    heap_prepare(heap, source, lead_for(source, alignment) + bytes, is_dense);
    struct chunk *chunk = chunk_cut(&heap->bins, source, bytes, alignment);
    heap_note_growth(heap, chunk, bytes);
    return payload_of(chunk);
}

/* `size + alignment` is at most HEAP_LIMIT. If asked, says which addresses are known to be zero. */
static inline void *heap_allocate(struct heap *heap, size_t size, size_t alignment,
                                  struct range *zeroes)
{
    return heap_take(heap, size, alignment, zeroes, size <= LARGEST_DENSE);
}

static inline void *heap_allocate_span(struct heap *heap, size_t size, size_t block_bytes)
{
    return heap_take(heap, size, GRANULE_BYTES, NULL, block_bytes <= LARGEST_DENSE);
}

static inline void heap_free(struct heap *heap, void *payload)
{
    COUNT(heap_calls, 1);
    heap->used_bytes -= chunk_of(payload)->bytes;
    chunk_free(&heap->bins, chunk_of(payload));

    size_t retention = RETAINED_BYTES + heap->learnt_retention + heap->used_bytes / 8;
    if (heap->high_bytes - heap->used_bytes > retention)
        heap_release(heap);
}

/* Shrinks, or grows into a free chunk above. Returns false if there is no room there. */
static inline bool heap_resize(struct heap *heap, void *payload, size_t size)
{
    struct chunk *chunk = chunk_of(payload);
    uint32_t old_bytes = chunk->bytes, bytes = chunk_bytes_for(size);
    if (bytes < old_bytes) {
        heap_free(heap, payload_of(chunk_split(chunk, bytes)));
    } else if (bytes > old_bytes) {
        COUNT(heap_calls, 1);
        if (!chunk_grow(&heap->bins, chunk, bytes))
            return false;
        heap_note_growth(heap, chunk, bytes - old_bytes);
    }
    return true;
}
