#pragma once
#include "bins.h"

/* ==== Cutting and merging chunks ==============================================================
 * No two free chunks are neighbours. */

static inline uint32_t chunk_bytes_for(size_t size)
{
    return (uint32_t)round_up(size + TAG_BYTES, ALIGNMENT);
}

static inline size_t chunk_usable_bytes(void *payload)
{
    return chunk_of(payload)->bytes - TAG_BYTES;
}

/* A write past the end of a block damages the next tag. So before a hardened design uses a tag, it
 * checks that the tags above and below agree with it. */
static inline void must_be_whole(struct chunk *chunk)
{
    if (!HARDENED)
        return;
    uint32_t bytes = chunk_bytes(chunk), free_below = chunk->free_bytes_below;
    struct chunk *above = chunk_at(chunk, bytes), *below = chunk_at(chunk, -(ptrdiff_t)free_below);
    if (!bytes || (bytes | free_below) % ALIGNMENT || !is_in_heap(above) || !is_in_heap(below) ||
        above->free_bytes_below != (chunk->bytes & CHUNK_FREE ? bytes : 0) ||
        (free_below && below->bytes != (free_below | CHUNK_FREE)))
        corrupted("a block was overrun");
}

/* The chunks on both sides of this range must be in use. */
static inline void chunk_add_free(struct bins *bins, struct chunk *chunk, uint32_t bytes)
{
    chunk_at(chunk, bytes)->free_bytes_below = bytes;
    if (!bytes)
        return;
    chunk->free_bytes_below = 0;
    chunk->bytes = bytes | CHUNK_FREE;
    bins_insert(bins, chunk);
}

/* Takes `bytes` out of a free chunk. What is left on either side stays free. */
static inline struct chunk *chunk_cut(struct bins *bins, struct chunk *source, uint32_t bytes,
                                      size_t alignment)
{
    must_be_whole(source);
    bins_remove(bins, source);
    uint32_t lead = (uint32_t)lead_for(source, alignment);
    struct chunk *chunk = chunk_at(source, lead);
    chunk_add_free(bins, chunk_at(chunk, bytes), chunk_bytes(source) - lead - bytes);
    chunk_add_free(bins, source, lead);
    chunk->bytes = bytes;
    return chunk;
}

/* Returns the free chunk that it has become a part of. */
static inline struct chunk *chunk_free(struct bins *bins, struct chunk *chunk)
{
    must_be_whole(chunk);
    struct chunk *above = chunk_at(chunk, chunk->bytes);
    uint32_t bytes = chunk->bytes;
    if (above->bytes & CHUNK_FREE) {
        must_be_whole(above);
        bins_remove(bins, above);
        bytes += chunk_bytes(above);
    }
    if (chunk->free_bytes_below) {
        chunk = chunk_at(chunk, -(ptrdiff_t)chunk->free_bytes_below);
        bins_remove(bins, chunk);
        bytes += chunk_bytes(chunk);
    }
    chunk_add_free(bins, chunk, bytes);
    return chunk;
}

/* Cuts a chunk that is in use down to `bytes`, and returns the rest, also in use. */
static inline struct chunk *chunk_split(struct chunk *chunk, uint32_t bytes)
{
    must_be_whole(chunk);
    struct chunk *rest = chunk_at(chunk, bytes);
    rest->free_bytes_below = 0;
    rest->bytes = chunk->bytes - bytes;
    chunk->bytes = bytes;
    return rest;
}

/* Grows into a free chunk above. Returns false if there is no room there. */
static inline bool chunk_grow(struct bins *bins, struct chunk *chunk, uint32_t bytes)
{
    must_be_whole(chunk);
    struct chunk *above = chunk_at(chunk, chunk->bytes);
    uint32_t reach = chunk->bytes + (above->bytes & CHUNK_FREE ? chunk_bytes(above) : 0);
    if (reach < bytes)
        return false;
    must_be_whole(above);
    bins_remove(bins, above);
    chunk_add_free(bins, chunk_at(chunk, bytes), reach - bytes);
    chunk->bytes = bytes;
    return true;
}
