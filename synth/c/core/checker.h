#pragma once
#include "spans.h"

/* ==== The checker: compiled in with -DHEAPSMITH_CHECKER =======================================
 * Each function returns the first fault that it finds, or NULL. The caller holds the lock. */
#ifdef HEAPSMITH_CHECKER

/* What a walk over a heap's chunks has seen. */
struct census {
    size_t used_bytes, binned_chunks;
};

static inline bool is_block_of(const void *block, size_t size_class)
{
    if (!is_in_heap(block))
        return false;
#ifdef HAS_STREAMS
    if (is_stream(class_of_granule(block)))
        return (uintptr_t)block % ALIGNMENT == 0 && class_of_mixed(block) == size_class;
#endif
#ifdef HAS_TWINS
    size_t found = without_twin(class_of_granule(block));
    size_class = without_twin(size_class);
#else
    size_t found = granule_of(block)->size_class;
#endif
    return found == size_class &&
           (size_t)((const char *)block - span_of(block)->start) % size_classes[size_class].bytes ==
               0;
}

/* At most `most` free blocks of one class, and then the end. Adds their number to `count`. */
static inline const char *check_list(const struct free_block *block, size_t size_class, size_t most,
                                     size_t *count)
{
    for (; block; block = (const struct free_block *)(block->link ^ link_key(block)), ++*count) {
        if (*count == most)
            return "a free list is too long: a block was freed twice";
        if (!is_block_of(block, size_class))
            return "a free list leads astray: a freed block was written to, or a free was invalid";
    }
    return NULL;
}

static inline const char *check_span(struct chunk *chunk, size_t size_class)
{
    struct span *span = span_of(payload_of(chunk));
    size_t freed = 0;
#ifdef HAS_STREAMS
    if (is_stream(size_class)) {
        for (size_t word = 0; word < STEP_WORDS; word++)
            freed += bits_in(mixed_span_of(span)->vacant[word]);
        /* A span that is held has one step more. */
        return span->start == payload_of(chunk) && freed + span->used - MIXED_STEPS <= 1
                   ? NULL
                   : "a mixed span is damaged: a block was freed twice, or its last was overrun";
    }
#endif
    if (granule_start(span->start) != payload_of(chunk) || span->used > span->carved ||
        span->carved > span->capacity ||
        span->capacity != ((char *)span - span->start) / size_classes[size_class].bytes)
        return "a span's descriptor is damaged: its last block was overrun";
    const char *fault = check_list(span->freed, size_class, span->carved - span->used, &freed);
    return fault || freed + span->used == span->carved ? fault : "a span has lost free blocks";
}

/* The chunks from `chunk` must end exactly at the tag `last`. */
static inline const char *check_chunks(struct chunk *chunk, struct chunk *last,
                                       struct census *census)
{
    for (size_t free_below = 0; chunk != last; chunk = chunk_at(chunk, chunk_bytes(chunk))) {
        size_t bytes = chunk_bytes(chunk);
        bool is_free = chunk->bytes & CHUNK_FREE;
        if (!bytes || bytes % ALIGNMENT || bytes > (size_t)((char *)last - (char *)chunk) ||
            chunk->free_bytes_below != free_below || (is_free && free_below))
            return "a tag is damaged: the block below it was overrun";
        free_below = is_free ? bytes : 0;
        census->used_bytes += bytes - free_below;
        census->binned_chunks += free_below >= SMALLEST_BINNED;
        size_t size_class = is_free ? 0 : granule_of(payload_of(chunk))->size_class;
        const char *fault = size_class ? check_span(chunk, size_class) : NULL;
        if (fault)
            return fault;
    }
    return NULL;
}

/* After all its chunks have been walked. */
static inline const char *check_bins(const struct heap *heap, struct census census)
{
    for (unsigned bin = 0; bin < BIN_COUNT; bin++) {
        const struct chunk *previous = NULL, *chunk = heap->bins.heads[bin];
        for (; chunk; previous = chunk, chunk = chunk->next)
            if (!census.binned_chunks-- || !is_in_heap(chunk) || chunk->previous != previous ||
                !(chunk->bytes & CHUNK_FREE) || bin_of(chunk->bytes) != bin)
                return "a bin leads astray: a freed block was written to";
    }
    return census.binned_chunks || census.used_bytes != heap->used_bytes
               ? "the heap's totals are wrong: a block was freed twice or written to"
               : NULL;
}
#endif
