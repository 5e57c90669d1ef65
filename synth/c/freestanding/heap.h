#pragma once
#include "core/chunks.h"
#include "core/counters.h"
#include "geometry.h"

/* ==== The heap: a coalescing back end for spans and for sizes that have no class ============== */

_Static_assert(PIECE_BYTES < BINNED_LIMIT, "every chunk has a bin");

struct heap {
    size_t total_bytes, used_bytes;
    struct bins bins;
};

/* A design with hot groups has a second one, of the regions that are fast memory. */
enum { HEAP_COUNT = 1 + HAS_HOT_GROUPS };
static struct heap heaps[HEAP_COUNT];

FAST_PATH struct heap *heap_in(bool fast_memory)
{
    return &heaps[HAS_HOT_GROUPS && fast_memory];
}

FAST_PATH struct heap *heap_of(const void *block)
{
    return heap_in(HAS_HOT_GROUPS && region_of(block)->is_fast);
}

static inline size_t heaps_used_bytes(void)
{
    return heaps[0].used_bytes + (HAS_HOT_GROUPS ? heap_in(true)->used_bytes : 0);
}

/* Makes a free chunk of a region's next piece, ending with a tag that is never free. */
RARE SLOW_PATH bool heap_add_piece(struct heap *heap, struct region *region)
{
    size_t bytes = smaller(region_unused_bytes(region), PIECE_BYTES);
    if (bytes < GRANULE_BYTES || (HAS_HOT_GROUPS && heap != heap_in(region->is_fast)))
        return false;
    struct chunk *first = chunk_at((void *)region->unused, TAG_BYTES);
    region->unused += bytes;
    bytes -= 2 * TAG_BYTES;
    chunk_at(first, (ptrdiff_t)bytes)->bytes = 0;
    chunk_add_free(&heap->bins, first, (uint32_t)bytes);
    heap->total_bytes += bytes;
    return true;
}

/* Returns false if no region has another piece. */
static inline bool heap_grow(struct heap *heap)
{
    struct region *region = regions;
    while (region && !heap_add_piece(heap, region))
        region = region->next;
    return region;
}

/* `size + alignment` is less than HEAP_LIMIT + PAGE_BYTES. */
SLOW_PATH void *heap_allocate(struct heap *heap, size_t size, size_t alignment)
{
    uint32_t bytes = chunk_bytes_for(size);
    struct chunk *source;
    while (UNLIKELY(!(source = bins_find(&heap->bins, bytes, alignment))))
        if (!heap_grow(heap))
            return NULL;
    char *payload = payload_of(chunk_cut(&heap->bins, source, bytes, alignment));
    COUNT(heap_calls, 1);
    heap->used_bytes += bytes;
    WRITE_SHARED(granule_of(payload)->size_class, 0);
    return payload;
}

/* Blocks of whole pages are for page-aligned requests, so their spans start on one. */
static inline void *heap_allocate_span(struct heap *heap, size_t size, size_t block_bytes)
{
    return heap_allocate(heap, size, block_bytes % PAGE_BYTES ? GRANULE_BYTES : PAGE_BYTES);
}

SLOW_PATH void heap_free(struct heap *heap, void *payload)
{
    COUNT(heap_calls, 1);
    heap->used_bytes -= chunk_of(payload)->bytes;
    chunk_free(&heap->bins, chunk_of(payload));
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
        heap->used_bytes += bytes - old_bytes;
    }
    return true;
}

static inline size_t heaps_free_bytes(void)
{
    size_t bytes = 0;
    for (const struct heap *heap = heaps; heap < heaps + HEAP_COUNT; heap++)
        bytes += heap->total_bytes - heap->used_bytes;
    for (const struct region *region = regions; region; region = region->next)
        bytes += region_unused_bytes(region);
    return bytes;
}

/* A request of this size would succeed. The largest that would is at most a sixteenth more. */
static inline size_t heaps_largest_block(void)
{
    size_t bytes = 0;
    for (unsigned bin = BIN_COUNT; bin-- && !bytes;)
        for (const struct heap *heap = heaps; heap < heaps + HEAP_COUNT; heap++)
            bytes = larger(bytes, heap->bins.heads[bin] ? chunk_bytes(heap->bins.heads[bin]) : 0);
    for (const struct region *region = regions; region; region = region->next)
        if (region_unused_bytes(region) >= GRANULE_BYTES)
            bytes = larger(bytes, region_unused_bytes(region) - 2 * TAG_BYTES);
    return bytes ? smaller(bytes - TAG_BYTES, HEAP_LIMIT - 1) : 0;
}
