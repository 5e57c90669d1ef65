#pragma once
#include "owners.h"
#include "system.h"

/* ==== Direct blocks: a mapping each, for the largest requests =================================
 * A direct block starts on a segment boundary, which no other block does. The page before it
 * holds the length of the mapping. In a hardened design a guard page follows it. */

/* Each mapping counts towards the kernel's limit of about 65,000. */
enum { MOST_OPTIONAL_MAPPINGS = 4096 };

_Static_assert((int)DIRECT_BYTES <= (int)HEAP_LIMIT, "whatever is not direct fits in a segment");

/* A fresh mapping pays a fault for every page, so a size that was freed once goes to the heap
 * from then on. Threads may race to raise this; any of their values will do. */
static _Atomic size_t direct_threshold = DIRECT_BYTES;
static _Atomic size_t mappings_made;

static inline bool belongs_in_heap(size_t size, size_t alignment)
{
    size_t threshold = direct_threshold;
    return size < threshold && alignment <= threshold - size;
}

static inline bool is_direct(const void *block)
{
    return (uintptr_t)block % SEGMENT_BYTES == 0 && is_owned(OWNED_DIRECT_BLOCK, block);
}

static inline size_t *direct_mapping(void *block)
{
    return (size_t *)((char *)block - page_bytes());
}

static inline size_t direct_overhead(void)
{
    return (HARDENED ? 2 : 1) * page_bytes();
}

static inline size_t direct_mapping_bytes(size_t size)
{
    return direct_overhead() + round_up(size ? size : 1, page_bytes());
}

static inline void *direct_block_in(void *mapping, size_t bytes)
{
    *(size_t *)mapping = bytes;
    if (HARDENED)
        system_guard((char *)mapping + bytes - page_bytes(), true);
    set_owned(OWNED_DIRECT_BLOCK, (char *)mapping + page_bytes(), true);
    return (char *)mapping + page_bytes();
}

static inline size_t direct_usable_bytes(void *block)
{
    return *direct_mapping(block) - direct_overhead();
}

/* `size` is at most PTRDIFF_MAX, here and below. The block is zero-filled. */
static inline void *direct_allocate(size_t size, size_t alignment)
{
    if (++mappings_made > MOST_OPTIONAL_MAPPINGS)
        direct_threshold = HEAP_LIMIT;
    size_t bytes = direct_mapping_bytes(size);
    char *mapping = system_map(bytes, larger(alignment, SEGMENT_BYTES), page_bytes());
    return mapping ? direct_block_in(mapping, bytes) : NULL;
}

static inline void direct_free(void *block)
{
    size_t bytes = *direct_mapping(block);
    if (bytes <= HEAP_LIMIT)
        direct_threshold = larger(direct_threshold, bytes);
    set_owned(OWNED_DIRECT_BLOCK, block, false);
    system_unmap(direct_mapping(block), bytes);
}

/* Resizes by moving pages, not bytes. Returns NULL, with the block unchanged, if it cannot. */
static inline void *direct_resize(void *block, size_t size)
{
    size_t *mapping = direct_mapping(block), bytes = direct_mapping_bytes(size);
    if (bytes == *mapping)
        return block;
    if (HARDENED)
        system_guard((char *)mapping + *mapping - page_bytes(), false);
    COUNT(system_calls, 1);
    int saved_errno = errno;
    set_owned(OWNED_DIRECT_BLOCK, block, false);
    void *resized = mremap(mapping, *mapping, bytes, 0, NULL);
    if (resized == MAP_FAILED && errno == ENOMEM) {
        /* A failed move may have unmapped `target` already, so it is not ours to unmap. */
        char *target = system_map(bytes, SEGMENT_BYTES, page_bytes());
        if (target)
            resized = mremap(mapping, *mapping, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, target);
    }
    errno = saved_errno;
    if (resized != MAP_FAILED)
        return direct_block_in(resized, bytes);
    direct_block_in(mapping, *mapping);
    return NULL;
}
