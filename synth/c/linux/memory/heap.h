#pragma once
#include "core/chunks.h"
#include "residence.h"

/* ==== The heap: a coalescing back end for spans and for sizes that have no class ==============
 * It prefers chunks whose pages are still written, since taking pages from the kernel is slow. It
 * never gives any back by itself. The caller holds the arena's lock. */

enum {
    FIRST_CHUNK_OFFSET = sizeof(struct segment) + TAG_BYTES,
    LAST_TAG_OFFSET = LAST_PAGE_OFFSET + TAG_BYTES,
    WHOLE_SEGMENT_CHUNK = LAST_TAG_OFFSET - FIRST_CHUNK_OFFSET,
    PROBES_FOR_WRITTEN = 12, /* free chunks that are tried in search of written pages */
    FRESH_SHARE = 4,         /* a chunk counts as written if at most 1/4 of it is not */
    /* To save system calls, a segment grows by a further 1/8 of the used bytes, up to a limit. */
    MAPPED_AHEAD_SHARE = 8,
    MOST_MAPPED_AHEAD = 1 << 20,
};

_Static_assert(sizeof(struct segment) % ALIGNMENT == 0, "payloads are aligned");
_Static_assert((int)HEAP_LIMIT < (int)WHOLE_SEGMENT_CHUNK, "a segment holds any request");
_Static_assert(SEGMENT_BYTES <= BINNED_LIMIT, "every chunk has a bin");

struct heap {
    size_t used_bytes;
    size_t written_bytes, idle_bytes; /* of the segments' pages */
    size_t least_idle_bytes;          /* since "Decay" last looked */
    size_t dense_growth;              /* all growth so far that was for dense blocks */
    /* What "The budget" knows of the first three. */
    struct {
        size_t used_bytes, written_bytes, idle_bytes;
    } reported;
    struct segment *segments;
    struct bins bins;
    bool is_hot;
};

/* The heap that grew first, which is usually the main thread's. */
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
    /* Further heaps start on small pages. Otherwise each thread that allocates would cost 2 MiB. */
    bool is_huge = (HUGE_PAGES && (role_of(heap) != HEAP_FURTHER || heap->segments)) ||
                   ((will_be_dense || !heap->segments) &&
                    deserves_huge_page(heap_dense_bytes(heap), role_of(heap)));
    struct segment *segment = is_huge ? segment_create(true) : NULL;
    if (!segment && !(segment = segment_create(false)))
        return NULL;

    struct chunk *chunk = chunk_at(segment, FIRST_CHUNK_OFFSET);
    segment->heap = heap;
    segment->next = heap->segments;
    heap->written_bytes +=
        mark_pages(segment, pages_touching(segment, chunk, sizeof *chunk), true).written_bytes;
    /* Another thread may fork at any moment, and the child walks this list. So link it in last. */
    __atomic_store_n(&heap->segments, segment, __ATOMIC_RELEASE);
    chunk_add_free(&heap->bins, chunk, WHOLE_SEGMENT_CHUNK);
    return chunk;
}

SLOW_PATH bool heap_prepare_more(struct heap *heap, struct segment *segment, size_t needed_bytes,
                                 bool is_dense)
{
    size_t spare_bytes = smaller(heap->used_bytes / MAPPED_AHEAD_SHARE, MOST_MAPPED_AHEAD);
    if (!segment_grow(segment, needed_bytes, spare_bytes))
        return false;
    if (is_dense)
        heap->dense_growth +=
            segment_prepare(segment, needed_bytes, heap_dense_bytes(heap), role_of(heap));
    else
        segment_pass_over(segment, needed_bytes);
    return true;
}

/* A segment's last free chunk reaches past the memory that is mapped. Call this before taking `bytes`
 * from the start of `chunk`. It maps them, and the tag and links of the free chunk that will follow.
 * Returns false if it cannot. */
static inline bool heap_prepare(struct heap *heap, struct chunk *chunk, size_t bytes, bool is_dense)
{
    size_t needed_bytes =
        smaller((uintptr_t)chunk % SEGMENT_BYTES + bytes + sizeof *chunk, LAST_PAGE_OFFSET);
    return LIKELY(needed_bytes <= segment_of(chunk)->prepared_bytes) ||
           heap_prepare_more(heap, segment_of(chunk), needed_bytes, is_dense);
}

/* The best chunk could not be mapped. This tries every other that is large enough, and then a new
 * segment, unless the kernel has refused memory. */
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

/* Counts `bytes` from `start` as used. The tag and links of a free chunk may follow them. */
static inline void heap_note_growth(struct heap *heap, void *start, size_t bytes)
{
    struct segment *segment = segment_of(start);
    struct page_changes changes =
        mark_pages(segment, pages_touching(segment, start, bytes + sizeof(struct chunk)), true);
    heap->used_bytes += bytes;
    heap->written_bytes += changes.written_bytes;
    heap->idle_bytes -= changes.idle_bytes;
    heap->least_idle_bytes = smaller(heap->least_idle_bytes, heap->idle_bytes);
}

static inline bool is_mostly_written(struct chunk *chunk, uint32_t bytes, size_t alignment)
{
    struct segment *segment = segment_of(chunk);
    struct chunk *start = chunk_at(chunk, (ptrdiff_t)lead_for(chunk, alignment));
    return unwritten_bytes(segment, pages_touching(segment, start, bytes)) <= bytes / FRESH_SHARE;
}

/* The closest fit that would hardly fault, as far as a short search shows; else NULL. */
SLOW_PATH struct chunk *heap_find_written(const struct heap *heap, uint32_t bytes, size_t alignment)
{
    int probes = 0;
    for (unsigned bin = bins_next(&heap->bins, bin_of(bytes));
         bin < BIN_COUNT && probes < PROBES_FOR_WRITTEN; bin = bins_next(&heap->bins, bin + 1)) {
        struct chunk *chunk = heap->bins.heads[bin];
        for (int end = probes + PROBES_PER_BIN; chunk && probes < end;
             probes++, chunk = checked_link(chunk->next))
            if (lead_for(chunk, alignment) + bytes <= chunk_bytes(chunk) &&
                is_mostly_written(chunk, bytes, alignment))
                return chunk;
    }
    return NULL;
}

/* Only for a plugin that is being closed. At any other time, a thread that frees a foreign pointer
 * in a segment's slot may be reading that segment's map. */
RARE_PATH void heap_remove_empty_segments(struct heap *heap)
{
    for (struct segment **link = &heap->segments, *segment; (segment = *link);) {
        if (chunk_at(segment, LAST_TAG_OFFSET)->free_bytes_below != WHOLE_SEGMENT_CHUNK) {
            link = &segment->next;
            continue;
        }
        __atomic_store_n(link, segment->next, __ATOMIC_RELAXED);
        bins_remove(&heap->bins, chunk_at(segment, FIRST_CHUNK_OFFSET));
        segment_destroy(segment);
    }
}

static inline void *heap_take(struct heap *heap, size_t size, size_t alignment,
                              struct range *zeroes, bool is_dense)
{
    uint32_t bytes = chunk_bytes_for(size);
    struct chunk *source = bins_find(&heap->bins, bytes, alignment);
    if (UNLIKELY(!source)) {
        source = heap_add_segment(heap, is_dense);
    } else if (heap->idle_bytes >= bytes && !is_mostly_written(source, bytes, alignment)) {
        struct chunk *written = heap_find_written(heap, bytes, alignment);
        source = written ? written : source;
    }
    if (UNLIKELY(!source ||
                 !heap_prepare(heap, source, lead_for(source, alignment) + bytes, is_dense)) &&
        !(source = heap_search(heap, bytes, alignment, is_dense)))
        return NULL;
    COUNT(heap_calls, 1);
    struct chunk *chunk = chunk_cut(&heap->bins, source, bytes, alignment);
    if (zeroes) {
        struct segment *segment = segment_of(chunk);
        *zeroes = zeroes_among(segment, pages_inside(segment, chunk + 1, chunk_at(chunk, bytes)));
    }
    heap_note_growth(heap, chunk, bytes);
    return payload_of(chunk);
}

/* `size + alignment` is at most HEAP_LIMIT. If `zeroes` is not NULL, it receives a range of addresses
 * that are known to hold zeroes. */
static inline void *heap_allocate(struct heap *heap, size_t size, size_t alignment,
                                  struct range *zeroes)
{
    return heap_take(heap, size, alignment, zeroes, is_dense_request(size, alignment));
}

static inline void *heap_allocate_span(struct heap *heap, size_t size, size_t block_bytes)
{
    return heap_take(heap, size, GRANULE_BYTES, NULL, is_dense_request(block_bytes, ALIGNMENT));
}

static inline void heap_free(struct heap *heap, void *payload)
{
    COUNT(heap_calls, 1);
    struct chunk *chunk = chunk_of(payload);
    struct segment *segment = segment_of(chunk);
    struct pages held = pages_touching(segment, chunk, chunk->bytes + sizeof *chunk);
    heap->used_bytes -= chunk->bytes;
    chunk = chunk_free(&heap->bins, chunk);
    struct pages spare = pages_inside(segment, chunk + 1, chunk_at(chunk, chunk_bytes(chunk)));
    heap->idle_bytes += mark_idle(
        segment, (struct pages){larger(held.first, spare.first), smaller(held.end, spare.end)});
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
            !heap_prepare(heap, chunk, bytes, is_dense_request(size, ALIGNMENT)) ||
            !chunk_grow(&heap->bins, chunk, bytes))
            return false;
        heap_note_growth(heap, above, bytes - old_bytes);
    }
    return true;
}
