#pragma once
#include "chunks.h"
#include "owners.h"
#include "segment.h"

/* ==== The heap: a coalescing back end for spans and for sizes that have no class ==============
 * The caller holds the lock. */

enum {
    FIRST_CHUNK_OFFSET = sizeof(struct segment) + TAG_BYTES,
    /* A last tag, which is never free, ends the segment. */
    WHOLE_SEGMENT_CHUNK = SEGMENT_BYTES - FIRST_CHUNK_OFFSET - TAG_BYTES,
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
    size_t segment_count;
    struct bins bins;
};

static inline size_t span_alignment(size_t block_bytes)
{
    (void)block_bytes;
    return GRANULE_BYTES;
}

static inline struct chunk *heap_add_segment(struct heap *heap)
{
    struct segment *segment = (struct segment *)system_map(SEGMENT_BYTES, SEGMENT_BYTES, 0);
    if (!segment)
        return NULL;
    if (!HUGE_PAGES)
        system_advise(segment, SEGMENT_BYTES, MADV_NOHUGEPAGE);
    struct chunk *chunk = chunk_at(segment, FIRST_CHUNK_OFFSET);
    segment->heap = heap;
    segment->untouched = (uintptr_t)(chunk + 1);
    heap->segment_count++;
    chunk_add_free(&heap->bins, chunk, WHOLE_SEGMENT_CHUNK, CHUNK_RELEASED);
    set_owned(OWNED_SEGMENT, segment, true);
    return chunk;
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
static inline void heap_release(struct heap *heap)
{
    for (unsigned bin = bin_of(SMALLEST_RELEASED); bin < BIN_COUNT;
         bin = bins_next(&heap->bins, bin + 1)) {
        for (struct chunk *chunk = heap->bins.heads[bin], *next; chunk; chunk = next) {
            next = chunk->next;
            if (chunk_bytes(chunk) == WHOLE_SEGMENT_CHUNK && heap->segment_count > 1) {
                bins_remove(&heap->bins, chunk);
                heap->segment_count--;
                set_owned(OWNED_SEGMENT, chunk, false);
                system_unmap(segment_of(chunk), SEGMENT_BYTES);
            } else if (!(chunk->bytes & CHUNK_RELEASED) &&
                       system_release(releasable_pages(chunk))) {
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

/* `size + alignment` is at most HEAP_LIMIT. If asked, says which addresses are known to be zero. */
static inline void *heap_allocate(struct heap *heap, size_t size, size_t alignment,
                                  struct range *zeroes)
{
    uint32_t bytes = chunk_bytes_for(size);
    struct chunk *source = bins_find(&heap->bins, bytes, alignment);
    if (!source && !(source = heap_add_segment(heap)))
        return NULL;
    if (zeroes)
        *zeroes = source->bytes & CHUNK_RELEASED
                      ? releasable_pages(source)
                      : (struct range){segment_of(source)->untouched, UINTPTR_MAX};
    struct chunk *chunk = chunk_cut(&heap->bins, source, bytes, alignment);
    heap_note_growth(heap, chunk, bytes);
    return payload_of(chunk);
}

static inline void heap_free(struct heap *heap, void *payload)
{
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
        if (!chunk_grow(&heap->bins, chunk, bytes))
            return false;
        heap_note_growth(heap, chunk, bytes - old_bytes);
    }
    return true;
}
