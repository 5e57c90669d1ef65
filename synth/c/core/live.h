#pragma once
#include "heap.h"

/* ==== Live blocks: in a hardened design, a bit for each address where one starts ==============
 * The bits lie apart from the blocks, so they catch every double or invalid free exactly, until
 * the address is handed out again. */

FAST_PATH uint64_t live_bit(const void *block)
{
    return (uint64_t)1 << (uintptr_t)block / CLASS_STEP % 64;
}

FAST_PATH void *handed_out(void *block)
{
    COUNT(allocations, block != NULL);
    if (HARDENED && is_in_heap(block) && flip_bit(live_word(block), live_bit(block)))
        corrupted("a block in use was on a free list");
    return block;
}

/* These two take an address in the heap. */
FAST_PATH void taken_back(const void *block)
{
    if (HARDENED && ((uintptr_t)block % CLASS_STEP || !flip_bit(live_word(block), live_bit(block))))
        corrupted("double or invalid free");
}

FAST_PATH void must_be_live(const void *block)
{
    if (HARDENED && ((uintptr_t)block % CLASS_STEP ||
                     !(__atomic_load_n(live_word(block), __ATOMIC_RELAXED) & live_bit(block))))
        corrupted("use of a freed or invalid pointer");
}
