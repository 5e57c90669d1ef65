#pragma once
#include "base.h"

/* ==== Regions: the memory that was handed over ================================================
 * Each starts with its own map. An entry is written when its granule first holds a block, so
 * adding a region costs the same whatever its size.
 *
 *     | struct region | map | chunks ... | last tag | further pieces, until they are needed | */

struct IN_HEAP region {
    uintptr_t start;     /* a granule boundary */
    size_t bytes;        /* from there */
    struct region *next; /* largest first */
    uintptr_t unused;    /* where the next piece begins */
    struct granule map[];
};

static struct region *regions;

/* NULL for an address that is not ours. */
FAST_PATH struct granule *granule_of(const void *address)
{
    for (struct region *region = regions; LIKELY(region); region = region->next) {
        size_t offset = (uintptr_t)address - region->start;
        if (LIKELY(offset < region->bytes))
            return &region->map[offset / GRANULE_BYTES];
    }
    return NULL;
}

static inline size_t region_unused_bytes(const struct region *region)
{
    return region->start + region->bytes - region->unused;
}

/* NULL if the memory is too small to hold a block, or overlaps a region. */
static inline struct region *region_add(uintptr_t base, size_t bytes)
{
    if (!base || bytes < 4 * GRANULE_BYTES || bytes > SIZE_MAX - base)
        return NULL;
    struct region **link = &regions;
    for (struct region *other = regions; other; other = other->next) {
        if (base < other->start + other->bytes && (uintptr_t)other < base + bytes)
            return NULL;
        if (other->bytes > bytes)
            link = &other->next;
    }
    struct region *region = (struct region *)round_up(base, ALIGNMENT);
    uintptr_t start = round_up((uintptr_t)&region->map[bytes / GRANULE_BYTES], GRANULE_BYTES);
    region->start = region->unused = start;
    region->bytes = (base + bytes - start) & ~(size_t)(ALIGNMENT - 1);
    region->next = *link;
    return *link = region;
}
