#pragma once
#include "process/owners.h"
#include "process/system.h"

/* ==== Segments: aligned memory that says what lies where ======================================
 * Masking a pointer finds its segment, and the segment's map gives the size class of each
 * granule. Only what the heap has needed is mapped. The rest is not even reserved, since a
 * reservation counts against `ulimit -v` and makes mlockall fail.
 *
 *     | struct segment | chunks ...        |  not mapped  | page of the last tag |  not mapped  |
 *     ^ slot boundary         mapped_bytes ^              ^ LAST_PAGE_OFFSET     slot boundary ^ */

struct heap;

/* A bit for each of 64 pages; see "Residence". */
struct page_bits {
    uint64_t written, idle;
};

struct segment {
    struct heap *heap;
    struct segment *next;          /* of that heap */
    _Atomic uint32_t mapped_bytes; /* may be read without the lock */
    uint32_t prepared_bytes;       /* how far "Paging" has got; at most mapped_bytes */
    uint32_t prepared_bytes_seen;  /* when "Decay" last looked */
    uint32_t ahead_end;            /* of the last huge page, or step, that "Paging" asked for */
    uint32_t idle_pages;
    uint8_t page_log2;
    bool asks_for_huge_pages;
    bool starts_huge;
    bool is_fixed; /* it can neither grow nor shrink, because other mappings are near */
    _Alignas(ALIGNMENT) struct granule map[SEGMENT_BYTES / GRANULE_BYTES];
    struct page_bits pages[SEGMENT_BYTES / SMALLEST_PAGE_BYTES / 64];
    uint64_t live[HARDENED ? SEGMENT_BYTES / CLASS_STEP / 64 : 2];
};

/* A last tag, which is never free, ends the chunks. Writing it maps a small page, so the 2 MiB around
 * it can never be a huge page. It therefore starts the slot's last 2 MiB, which are otherwise unused. */
enum { LAST_PAGE_OFFSET = SEGMENT_BYTES - HUGE_PAGE_BYTES };

/* Set before the first segment of a hardened design is used. */
static _Atomic uintptr_t link_secret;

FAST_PATH struct segment *segment_of(const void *address)
{
    return (struct segment *)((uintptr_t)address & ~(uintptr_t)(SEGMENT_BYTES - 1));
}

FAST_PATH struct granule *granule_of(const void *address)
{
    return &segment_of(address)->map[(uintptr_t)address % SEGMENT_BYTES / GRANULE_BYTES];
}

/* 0 outside spans. It needs no lock. */
FAST_PATH size_t class_of_granule(const void *address)
{
    return __atomic_load_n(&granule_of(address)->size_class, __ATOMIC_RELAXED);
}

FAST_PATH bool is_in_heap(const void *address)
{
    uint32_t offset = (uintptr_t)address % SEGMENT_BYTES;
    return is_in_owned_slot(address) &&
           (offset <
                atomic_load_explicit(&segment_of(address)->mapped_bytes, memory_order_relaxed) ||
            offset - LAST_PAGE_OFFSET < ALIGNMENT);
}

/* Cheaper, and enough to look up a size class: the map says 0 for whatever else is in the slot. */
FAST_PATH bool has_granule(const void *address)
{
    return HARDENED ? is_in_heap(address) : is_in_owned_slot(address);
}

FAST_PATH uint64_t *live_word(const void *address)
{
    return segment_of(address)->live + (uintptr_t)address % SEGMENT_BYTES / CLASS_STEP / 64;
}

/* Returns whether it was set. */
FAST_PATH bool flip_bit(uint64_t *word, uint64_t bit)
{
    if (HAS_ONE_THREAD)
        return !((*word ^= bit) & bit);
    return __atomic_fetch_xor(word, bit, __ATOMIC_RELAXED) & bit;
}
