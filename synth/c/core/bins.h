#pragma once
#include "geometry.h"

/* ==== Chunks, and the bins that hold the free ones ============================================
 * Chunks tile the heap. Each starts with an 8-byte tag, and its payload is 16-aligned. */

struct IN_HEAP chunk {
    /* Two words, so that the owner can read `bytes` while another thread frees the chunk below. */
    uint32_t free_bytes_below;     /* size of the chunk below if that is free, else 0 */
    uint32_t bytes;                /* tag included; with CHUNK_FREE added while it is free */
    struct chunk *next, *previous; /* the payload, which holds a bin's links while it is free */
};

enum {
    TAG_BYTES = 8,
    CHUNK_FREE = 1,
    /* A smaller free chunk has no room for links; it waits to be merged. */
    SMALLEST_BINNED = 32,

    ALIGNMENT_LOG2 = 4,
    BINS_PER_DOUBLING_LOG2 = 4,
    BINS_PER_DOUBLING = 1 << BINS_PER_DOUBLING_LOG2,
    /* The bins below this size are as many as those of one doubling, and as wide as the next's. */
    FIRST_DOUBLING_BYTES = BINS_PER_DOUBLING * ALIGNMENT,
    PROBES_PER_BIN = 4, /* chunks tried before going on to a larger bin */
};

/* Every chunk that is smaller than this has a bin. */
#define BINNED_LIMIT ((uint64_t)FIRST_DOUBLING_BYTES << (BIN_COUNT / BINS_PER_DOUBLING - 1))

_Static_assert(ALIGNMENT == 1 << ALIGNMENT_LOG2, "the narrowest bins hold one size each");

struct bins {
    uint64_t occupied[BIN_COUNT / 64];
    struct chunk *heads[BIN_COUNT];
};

static inline uint32_t chunk_bytes(const struct chunk *chunk)
{
    return chunk->bytes & ~(uint32_t)CHUNK_FREE;
}

static inline struct chunk *chunk_at(void *address, ptrdiff_t offset)
{
    return (struct chunk *)((char *)address + offset);
}

static inline struct chunk *chunk_of(void *payload)
{
    return chunk_at(payload, -TAG_BYTES);
}

static inline char *payload_of(struct chunk *chunk)
{
    return (char *)chunk + TAG_BYTES;
}

/* How far into `chunk` a chunk must start for its payload to be aligned. */
static inline size_t lead_for(struct chunk *chunk, size_t alignment)
{
    return -(uintptr_t)payload_of(chunk) & (alignment - 1);
}

/* Exact below 512 bytes; above that a bin spans a sixteenth of a doubling. */
static inline unsigned bin_of(uint32_t bytes)
{
    unsigned bytes_log2 = 31 - (unsigned)__builtin_clz(bytes | FIRST_DOUBLING_BYTES);
    unsigned step_log2 = bytes_log2 - BINS_PER_DOUBLING_LOG2;
    return (step_log2 - ALIGNMENT_LOG2) * BINS_PER_DOUBLING + (bytes >> step_log2);
}

/* The first bin from `bin` on that holds a chunk, or BIN_COUNT. */
static inline unsigned bins_next(const struct bins *bins, unsigned bin)
{
    for (; bin < BIN_COUNT; bin = (bin | 63) + 1) {
        uint64_t later = bins->occupied[bin / 64] >> bin % 64;
        if (later)
            return bin + (unsigned)__builtin_ctzll(later);
    }
    return BIN_COUNT;
}

/* A hardened design checks that a link leads into the heap before it follows it. */
static inline struct chunk *checked_link(struct chunk *link)
{
    if (HARDENED && link && ((uintptr_t)payload_of(link) % ALIGNMENT || !is_in_heap(link)))
        corrupted("a freed block was written to");
    return link;
}

static inline void bins_insert(struct bins *bins, struct chunk *chunk)
{
    if (chunk->bytes < SMALLEST_BINNED)
        return;
    unsigned bin = bin_of(chunk->bytes);
    chunk->previous = NULL;
    chunk->next = bins->heads[bin];
    if (chunk->next)
        chunk->next->previous = chunk;
    bins->heads[bin] = chunk;
    bins->occupied[bin / 64] |= (uint64_t)1 << bin % 64;
}

static inline void bins_remove(struct bins *bins, struct chunk *chunk)
{
    if (chunk->bytes < SMALLEST_BINNED)
        return;
    if (HARDENED && ((checked_link(chunk->next) && chunk->next->previous != chunk) ||
                     (checked_link(chunk->previous) ? chunk->previous->next
                                                    : bins->heads[bin_of(chunk->bytes)]) != chunk))
        corrupted("a freed block was written to");
    if (chunk->next)
        chunk->next->previous = chunk->previous;
    if (chunk->previous) {
        chunk->previous->next = chunk->next;
        return;
    }
    unsigned bin = bin_of(chunk->bytes);
    bins->heads[bin] = chunk->next;
    if (!chunk->next)
        bins->occupied[bin / 64] &= ~((uint64_t)1 << bin % 64);
}

/* Close to best fit, in bounded time. */
static inline struct chunk *bins_find(const struct bins *bins, uint32_t bytes, size_t alignment)
{
    for (unsigned bin = bins_next(bins, bin_of(bytes)); bin < BIN_COUNT;
         bin = bins_next(bins, bin + 1)) {
        struct chunk *chunk = bins->heads[bin];
        for (int probe = 0; chunk && probe < PROBES_PER_BIN;
             probe++, chunk = checked_link(chunk->next))
            if (lead_for(chunk, alignment) + bytes <= chunk_bytes(chunk))
                return chunk;
    }
    return NULL;
}
