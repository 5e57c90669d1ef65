#pragma once
#include "cache.h"

/* ==== Pages that can be freed piecemeal: compiled in with -DHEAPSMITH_PAGES ===================
 * A stretch of pages in use is a hole in the heap. The chunks below it end with a tag that is never
 * free, and they start again 8 bytes above it. Between its pages there is nothing, so the region's
 * bit for each page is all the record. Freeing any of them makes an ordinary free chunk.
 *
 *     | chunks ... | tag | page | page | page | 8 bytes | chunks ... | */
#ifdef HEAPSMITH_PAGES

static inline size_t page_number(const struct region *region, uintptr_t page)
{
    return (page - region->start) / PAGE_BYTES;
}

/* Whether a page that is in use starts at this address, which may be any. */
static inline bool is_taken_page(const struct region *region, uintptr_t address)
{
    size_t number = page_number(region, address);
    return address % PAGE_BYTES == 0 && address - region->start < region->bytes &&
           region->taken_pages[number / 8] >> number % 8 & 1;
}

static inline void flip_pages(struct region *region, uintptr_t start, uintptr_t end)
{
    for (size_t number = page_number(region, start); number < page_number(region, end); number++)
        region->taken_pages[number / 8] ^= (uint8_t)(1 << number % 8);
}

/* Takes pages from the bottom of a free chunk; NULL if they do not fit. Where they touch pages in
 * use they need no tag, so a page that was freed between two others can be taken again. */
static inline void *pages_cut(struct heap *heap, struct chunk *source, size_t bytes)
{
    struct region *region = region_of(source);
    uintptr_t bottom = (uintptr_t)source, top = bottom + chunk_bytes(source);
    bool joins_below = is_taken_page(region, bottom - TAG_BYTES - PAGE_BYTES);
    uintptr_t start = joins_below ? bottom - TAG_BYTES : round_up(bottom + TAG_BYTES, PAGE_BYTES);
    uintptr_t end = start + bytes;
    bool joins_above = end == top + TAG_BYTES && is_taken_page(region, end);
    if (!joins_above && end + TAG_BYTES > top)
        return NULL;

    must_be_whole(source);
    bins_remove(&heap->bins, source);
    uint32_t lead = joins_below ? 0 : (uint32_t)(start - TAG_BYTES - bottom);
    uint32_t rest = joins_above ? 0 : (uint32_t)(top - TAG_BYTES - end);
    if (!joins_below) {
        chunk_at(source, lead)->bytes = 0;
        chunk_add_free(&heap->bins, source, lead);
    }
    if (!joins_above)
        chunk_add_free(&heap->bins, chunk_at((void *)end, TAG_BYTES), rest);
    heap->used_bytes += top - bottom - lead - rest;
    flip_pages(region, start, end);
    COUNT(heap_calls, 1);
    return (void *)start;
}

/* It looks at as few chunks as bins_find does. */
static inline void *heap_take_pages(struct heap *heap, size_t bytes)
{
    unsigned smallest_bin = bin_of((uint32_t)bytes - 2 * TAG_BYTES);
    do {
        for (unsigned bin = bins_next(&heap->bins, smallest_bin); bin < BIN_COUNT;
             bin = bins_next(&heap->bins, bin + 1)) {
            struct chunk *chunk = heap->bins.heads[bin];
            for (int probe = 0; chunk && probe < PROBES_PER_BIN; probe++) {
                void *pages = pages_cut(heap, chunk, bytes);
                if (pages)
                    return pages;
                chunk = checked_link(chunk->next);
            }
        }
    } while (heap_grow(heap));
    return NULL;
}

static inline void *allocate_pages(size_t count)
{
    if (count == 0 || count >= HEAP_LIMIT / PAGE_BYTES)
        return NULL;
    cache_scavenge();
    void *pages = heap_take_pages(heaps, count * PAGE_BYTES);
    if (UNLIKELY(!pages))
        cache_flush_all(false);
    for (struct heap *heap = heaps; heap < heaps + HEAP_COUNT && !pages; heap++)
        pages = heap_take_pages(heap, count * PAGE_BYTES);
    return pages;
}

/* Unless all of them are in use, it frees none. */
static inline void deallocate_pages(void *first, size_t count)
{
    struct region *region = region_of(first);
    uintptr_t start = (uintptr_t)first, end = start;
    for (; count && region && is_taken_page(region, end); count--)
        end += PAGE_BYTES;
    if (HARDENED && count)
        corrupted("double or invalid free of pages");
    if (count || start == end)
        return;

    flip_pages(region, start, end);
    struct chunk *freed = chunk_of(first), *above = chunk_at((void *)end, TAG_BYTES);
    if (is_taken_page(region, start - PAGE_BYTES)) {
        freed = chunk_at(first, TAG_BYTES);
        freed->free_bytes_below = 0;
    }
    if (is_taken_page(region, end)) {
        above = chunk_of((void *)end);
        above->free_bytes_below = above->bytes = 0;
    }
    freed->bytes = (uint32_t)((char *)above - (char *)freed);
    heap_free(heap_of(first), payload_of(freed));
}
#endif
