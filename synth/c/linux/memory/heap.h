#pragma once
#include "core/chunks.h"
#include "paging.h"

/* ==== The heap: a coalescing back end for spans and for sizes that have no class ==============
 * The caller holds the lock. */

enum {
    FIRST_CHUNK_OFFSET = sizeof(struct segment) + TAG_BYTES,
    LAST_TAG_OFFSET = LAST_PAGE_OFFSET + TAG_BYTES,
    WHOLE_SEGMENT_CHUNK = LAST_TAG_OFFSET - FIRST_CHUNK_OFFSET,
    SMALLEST_RELEASED = 8 << 10,
    QUICKLY_LEARNT_RETENTION = 64 << 20, /* more takes four rounds of needing it again */
    MOST_MAPPED_AHEAD = 1 << 20,
};

_Static_assert(sizeof(struct segment) % ALIGNMENT == 0, "payloads are aligned");
_Static_assert((int)HEAP_LIMIT < (int)WHOLE_SEGMENT_CHUNK, "a segment holds any request");
_Static_assert(SEGMENT_BYTES <= 1 << (BIN_COUNT / BINS_PER_DOUBLING + 7), "every chunk has a bin");

struct heap {
    size_t used_bytes;
    size_t high_bytes;       /* the most used since memory last went back to the system */
    size_t released_bytes;   /* what went back and has not been needed again */
    size_t learnt_retention; /* what went back and was: keep that much more next time */
    size_t dense_growth;     /* by small blocks, ever */
    size_t hole_bytes;       /* amid the segments, as the last release left them */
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
    if (role_of(heap) != HEAP_HOT)
        atomic_compare_exchange_strong(&first_heap, &(struct heap *){NULL}, heap);
    if (HARDENED && !link_secret)
        atomic_compare_exchange_strong(&link_secret, &(uintptr_t){0}, system_random());
    /* A further heap starts on small pages, or each thread that allocates would cost a huge one. */
    bool is_huge = (HUGE_PAGES && (role_of(heap) != HEAP_FURTHER || heap->segments)) ||
                   (will_be_dense && deserves_huge_page(heap_dense_bytes(heap), role_of(heap)));
    struct segment *segment = is_huge ? segment_create(true) : NULL;
    if (!segment && !(segment = segment_create(false)))
        return NULL;

    struct chunk *chunk = chunk_at(segment, FIRST_CHUNK_OFFSET);
    segment->heap = heap;
    segment->next = heap->segments;
    segment->untouched = (uintptr_t)(chunk + 1);
    /* The child of a fork may walk this list as it is at any moment. */
    __atomic_store_n(&heap->segments, segment, __ATOMIC_RELEASE);
    chunk_add_free(&heap->bins, chunk, WHOLE_SEGMENT_CHUNK, CHUNK_RELEASED);
    return chunk;
}

SLOW_PATH bool heap_prepare_more(struct heap *heap, struct segment *segment, size_t needed_bytes,
                                 bool is_dense)
{
    if (!segment_grow(segment, needed_bytes, smaller(heap->used_bytes / 8, MOST_MAPPED_AHEAD)))
        return false;
    if (is_dense)
        heap->dense_growth +=
            segment_prepare(segment, needed_bytes, heap_dense_bytes(heap), role_of(heap));
    else
        segment->prepared_bytes = (uint32_t)round_up(needed_bytes, page_bytes());
    return true;
}

/* A segment's last free chunk reaches past what is mapped. So this comes before `bytes` from `chunk`
 * on are taken, and the next chunk's links written. Returns false if they cannot be mapped. */
static inline bool heap_prepare(struct heap *heap, struct chunk *chunk, size_t bytes, bool is_dense)
{
    size_t needed_bytes =
        smaller((uintptr_t)chunk % SEGMENT_BYTES + bytes + sizeof *chunk, LAST_PAGE_OFFSET);
    return LIKELY(needed_bytes <= segment_of(chunk)->prepared_bytes) ||
           heap_prepare_more(heap, segment_of(chunk), needed_bytes, is_dense);
}

/* For when the best fit cannot be mapped: finds and prepares any chunk that will do. */
RARE_PATH struct chunk *heap_search(struct heap *heap, uint32_t bytes, size_t alignment,
                                    bool is_dense)
{
    bool was_refused = false;
    for (unsigned bin = bin_of(bytes); bin < BIN_COUNT; bin = bins_next(&heap->bins, bin + 1)) {
        for (struct chunk *chunk = heap->bins.heads[bin]; chunk;
             chunk = checked_link(chunk->next)) {
            size_t reach = lead_for(chunk, alignment) + bytes;
            if (reach > chunk_bytes(chunk))
                continue;
            if (heap_prepare(heap, chunk, reach, is_dense))
                return chunk;
            was_refused |= !segment_of(chunk)->is_fixed;
        }
    }
    struct chunk *chunk = was_refused ? NULL : heap_add_segment(heap, is_dense);
    return chunk && heap_prepare(heap, chunk, lead_for(chunk, alignment) + bytes, is_dense) ? chunk
                                                                                            : NULL;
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
    size_t quick_room =
        QUICKLY_LEARNT_RETENTION - smaller(heap->learnt_retention, QUICKLY_LEARNT_RETENTION);
    heap->learnt_retention += larger(smaller(needed_again, quick_room), needed_again / 4);
    heap->high_bytes = heap->used_bytes;
}

static inline struct range releasable_pages(struct chunk *chunk)
{
    return whole_pages_in(chunk + 1, chunk_at(chunk, chunk_bytes(chunk)));
}

static inline bool ends_its_segment(struct chunk *chunk)
{
    return (uintptr_t)chunk % SEGMENT_BYTES + chunk_bytes(chunk) == LAST_TAG_OFFSET;
}

/* Returns a free chunk's pages to the system, and says how many bytes of a hole that leaves. */
static inline size_t chunk_release(struct chunk *chunk)
{
    struct segment *segment = segment_of(chunk);
    struct range pages = releasable_pages(chunk);
    bool is_released = chunk->bytes & CHUNK_RELEASED;
    if (ends_its_segment(chunk) && !segment->is_fixed) {
        if (!is_released)
            segment_shrink(segment, pages.start - (uintptr_t)segment);
        chunk->bytes |= CHUNK_RELEASED;
        return 0;
    }
    pages.end = smaller(pages.end, (uintptr_t)segment + segment->prepared_bytes);
    if (!is_released) {
        segment_expect_holes(segment);
        if (!system_release(pages))
            return 0;
        chunk->bytes |= CHUNK_RELEASED;
    }
    return larger(pages.end, pages.start) - pages.start;
}

/* Returns the pages of all large free chunks to the system. */
SLOW_PATH void heap_release(struct heap *heap)
{
    heap->hole_bytes = 0;
    for (unsigned bin = bin_of(SMALLEST_RELEASED); bin < BIN_COUNT;
         bin = bins_next(&heap->bins, bin + 1))
        for (struct chunk *chunk = heap->bins.heads[bin]; chunk; chunk = chunk->next)
            heap->hole_bytes += chunk_release(chunk);
    heap->released_bytes += heap->high_bytes - heap->used_bytes;
    heap->high_bytes = heap->used_bytes;
}

/* Releases memory, even what was mapped ahead, and forgets what past use had taught it to keep. */
static inline void heap_trim(struct heap *heap)
{
    for (struct segment *segment = heap->segments; segment; segment = segment->next) {
        struct chunk *last = chunk_at(segment, LAST_TAG_OFFSET);
        if (last->free_bytes_below)
            chunk_at(last, -(ptrdiff_t)last->free_bytes_below)->bytes &= ~(uint32_t)CHUNK_RELEASED;
    }
    heap_release(heap);
    heap->released_bytes = heap->learnt_retention = 0;
}

/* Only for unloading. At other times a thread may be reading their maps about a foreign pointer. */
RARE_PATH void heap_remove_empty_segments(struct heap *heap)
{
    for (struct segment **link = &heap->segments, *segment; (segment = *link);) {
        if (chunk_at(segment, LAST_TAG_OFFSET)->free_bytes_below != WHOLE_SEGMENT_CHUNK) {
            link = &segment->next;
            continue;
        }
        *link = segment->next;
        bins_remove(&heap->bins, chunk_at(segment, FIRST_CHUNK_OFFSET));
        segment_destroy(segment);
    }
}

static inline void *heap_take(struct heap *heap, size_t size, size_t alignment,
                              struct range *zeroes, bool is_dense)
{
    uint32_t bytes = chunk_bytes_for(size);
    struct chunk *source = bins_find(&heap->bins, bytes, alignment);
    if (UNLIKELY(!source))
        source = heap_add_segment(heap, is_dense);
    if (UNLIKELY(!source ||
                 !heap_prepare(heap, source, lead_for(source, alignment) + bytes, is_dense)) &&
        !(source = heap_search(heap, bytes, alignment, is_dense)))
        return NULL;
    if (zeroes)
        *zeroes = source->bytes & CHUNK_RELEASED
                      ? releasable_pages(source)
                      : (struct range){segment_of(source)->untouched, UINTPTR_MAX};
    COUNT(heap_calls, 1);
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
        struct chunk *above = chunk_at(chunk, old_bytes);
        if (!(above->bytes & CHUNK_FREE) || old_bytes + chunk_bytes(above) < bytes ||
            !heap_prepare(heap, chunk, bytes, false) || !chunk_grow(&heap->bins, chunk, bytes))
            return false;
        heap_note_growth(heap, chunk, bytes - old_bytes);
    }
    return true;
}
