#pragma once
#include "core/chunks.h"
#include "paging.h"

/* ==== The heap: a coalescing back end for spans and for sizes that have no class ==============
 * The heap keeps some free memory, since taking pages back from the kernel is slow. When more than
 * that is free, it releases the pages of all its large free chunks. If it then needs those bytes
 * again, it learns to keep that much more. The caller holds the arena's lock. */

enum {
    FIRST_CHUNK_OFFSET = sizeof(struct segment) + TAG_BYTES,
    LAST_TAG_OFFSET = LAST_PAGE_OFFSET + TAG_BYTES,
    WHOLE_SEGMENT_CHUNK = LAST_TAG_OFFSET - FIRST_CHUNK_OFFSET,
    SMALLEST_RELEASED = 8 << 10, /* a smaller free chunk keeps its pages */
    RETAINED_SHARE = 8,          /* 1/8 of the used bytes is kept too */
    /* Up to this much retention is learnt at once. Beyond it, each time counts only a quarter, so
     * that one repeat of a large peak does not pin all of it. */
    QUICKLY_LEARNT_RETENTION = 64 << 20,
    SLOW_LEARNING_ROUNDS = 4,
    /* To save system calls, a segment grows by a further 1/8 of the used bytes, up to a limit. */
    MAPPED_AHEAD_SHARE = 8,
    MOST_MAPPED_AHEAD = 1 << 20,
};

_Static_assert(sizeof(struct segment) % ALIGNMENT == 0, "payloads are aligned");
_Static_assert((int)HEAP_LIMIT < (int)WHOLE_SEGMENT_CHUNK, "a segment holds any request");
_Static_assert(SEGMENT_BYTES <= BINNED_LIMIT, "every chunk has a bin");

struct heap {
    size_t used_bytes;
    size_t high_bytes;       /* the peak of used_bytes since the last release */
    size_t released_bytes;   /* released, and not needed again so far */
    size_t learnt_retention; /* released, and then needed again; this much more is now kept */
    size_t dense_growth;     /* all growth so far that was for small blocks */
    size_t hole_bytes;       /* released but still mapped, as of the last release */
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
                   (will_be_dense && deserves_huge_page(heap_dense_bytes(heap), role_of(heap)));
    struct segment *segment = is_huge ? segment_create(true) : NULL;
    if (!segment && !(segment = segment_create(false)))
        return NULL;

    struct chunk *chunk = chunk_at(segment, FIRST_CHUNK_OFFSET);
    segment->heap = heap;
    segment->next = heap->segments;
    segment->untouched = (uintptr_t)(chunk + 1);
    /* Another thread may fork at any moment, and the child walks this list. So link it in last. */
    __atomic_store_n(&heap->segments, segment, __ATOMIC_RELEASE);
    chunk_add_free(&heap->bins, chunk, WHOLE_SEGMENT_CHUNK, CHUNK_RELEASED);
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
        segment->prepared_bytes = (uint32_t)round_up(needed_bytes, page_bytes());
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

/* Counts `bytes` more of `chunk` as used. If the heap needs released memory again, it learns. */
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
    heap->learnt_retention +=
        larger(smaller(needed_again, quick_room), needed_again / SLOW_LEARNING_ROUNDS);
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

/* Gives a free chunk's pages back to the kernel. The end of a segment is unmapped. Any other chunk
 * stays mapped as a hole, and the size of that hole is returned. */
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

/* Releases all that it can, including what was mapped ahead, and forgets the learnt retention. */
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

/* Only for a plugin that is being closed. At any other time, a thread that frees a foreign pointer
 * in a segment's slot may be reading that segment's map. */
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

/* `size + alignment` is at most HEAP_LIMIT. If `zeroes` is not NULL, it receives a range of addresses
 * that are known to hold zeroes. */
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

    size_t retention = RETAINED_BYTES + heap->learnt_retention + heap->used_bytes / RETAINED_SHARE;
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
