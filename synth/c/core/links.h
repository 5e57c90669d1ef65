#pragma once
#include "heap.h"

/* ==== Free blocks: linked through their first word ============================================
 * A hardened design encodes each link with a secret and its own address, so that a stray write
 * cannot choose where it leads. */

struct IN_HEAP free_block {
    uintptr_t link;
};

/* 2^64 divided by the golden ratio. Multiplying by it spreads an address over all the bits. */
#define ADDRESS_MIXER 0x9e3779b97f4a7c15

FAST_PATH uintptr_t link_key(const struct free_block *block)
{
    return HARDENED ? link_secret ^ (uintptr_t)block * ADDRESS_MIXER : 0;
}

FAST_PATH void set_next(struct free_block *block, struct free_block *next)
{
    block->link = (uintptr_t)next ^ link_key(block);
}

FAST_PATH struct free_block *next_of(const struct free_block *block)
{
    struct free_block *next = (struct free_block *)(block->link ^ link_key(block));
    if (HARDENED && next && ((uintptr_t)next % CLASS_STEP || !is_in_heap(next)))
        corrupted("a freed block was written to");
    return next;
}
