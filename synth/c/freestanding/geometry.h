#pragma once
#include "design.h"

/* ==== Regions: the memory that was handed over ================================================
 * Each starts with its own map. An entry is written when its granule first holds a block, so
 * adding a region costs the same whatever its size.
 *
 *     | struct region | map | chunks ... | last tag | further pieces, until they are needed | */

struct IN_HEAP region {
    uintptr_t start;      /* a granule boundary */
    size_t bytes;         /* from there */
    struct region *next;  /* largest first */
    uintptr_t unused;     /* where the next piece begins */
    uint64_t *live;       /* in a hardened design, after the map */
    size_t clean_words;   /* of those; the rest are cleared when first needed */
    uint8_t *taken_pages; /* with HEAPSMITH_PAGES, after those: a bit for each page */
    bool is_fast;
    struct granule map[];
};

static struct region *regions;
static uintptr_t link_secret;

/* With a cache for each core, free reads the regions and the map without the lock. */
#ifdef HEAPSMITH_CORES
#define READ_SHARED(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define WRITE_SHARED(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#else
#define READ_SHARED(place) (place)
#define WRITE_SHARED(place, value) (void)((place) = (value))
#endif

/* NULL for an address that is not ours. */
FAST_PATH struct region *region_of(const void *address)
{
    for (struct region *region = READ_SHARED(regions); LIKELY(region);
         region = READ_SHARED(region->next))
        if (LIKELY((uintptr_t)address - region->start < region->bytes))
            return region;
    return NULL;
}

FAST_PATH bool is_in_heap(const void *address)
{
    return region_of(address);
}

FAST_PATH struct granule *granule_in(struct region *region, const void *address)
{
    return &region->map[((uintptr_t)address - region->start) / GRANULE_BYTES];
}

/* These take an address that is ours. */
FAST_PATH struct granule *granule_of(const void *address)
{
    struct region *region = regions;
    while (UNLIKELY((uintptr_t)address - region->start >= region->bytes))
        region = region->next;
    return granule_in(region, address);
}

static inline uint64_t *live_word(const void *address)
{
    struct region *region = region_of(address);
    size_t index = ((uintptr_t)address - region->start) / CLASS_STEP / 64;
    while (region->clean_words <= index)
        region->live[region->clean_words++] = 0;
    return &region->live[index];
}

/* Returns whether it was set. */
FAST_PATH bool flip_bit(uint64_t *word, uint64_t bit)
{
    return !((*word ^= bit) & bit);
}

static inline size_t region_unused_bytes(const struct region *region)
{
    return region->start + region->bytes - region->unused;
}

/* NULL if the memory is too small to hold a block, or overlaps a region. */
static inline struct region *region_add(uintptr_t base, size_t bytes, bool is_fast)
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
    region->live =
        (uint64_t *)round_up((uintptr_t)&region->map[bytes / GRANULE_BYTES], sizeof(uint64_t));
    region->clean_words = 0;
    region->is_fast = is_fast;
    region->taken_pages = (uint8_t *)&region->live[HARDENED ? bytes / CLASS_STEP / 64 : 0];
    size_t page_bit_bytes = HAS_PAGES ? bytes / PAGE_BYTES / 8 + 1 : 0;
    if (HAS_PAGES)
        memset(region->taken_pages, 0, page_bit_bytes);
    uintptr_t start = round_up((uintptr_t)region->taken_pages + page_bit_bytes, GRANULE_BYTES);
    region->start = region->unused = start;
    region->bytes = (base + bytes - start) & ~(size_t)(ALIGNMENT - 1);
    region->next = *link;
    WRITE_SHARED(*link, region);
    return region;
}
