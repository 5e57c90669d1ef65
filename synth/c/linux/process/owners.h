#pragma once
#include "base.h"

/* ==== Ownership: which addresses are ours =====================================================
 * Another allocator's pointer can reach free, as when the loader or a kernel made it. Nothing may
 * be read near such a pointer, so a table has the answer. The address space is cut into slots the
 * size of a segment. Slots that are 2 TiB apart share an entry, and only one of them is used. */

enum { SLOT_ENTRIES = 1 << 15 };

static _Atomic uint32_t owned_slots[SLOT_ENTRIES];

/* Slots count from 1, so that an empty entry matches none. */
FAST_PATH uint32_t slot_of(const void *address)
{
    return (uint32_t)((uintptr_t)address / SEGMENT_BYTES) + 1;
}

FAST_PATH uint32_t slot_entry(const void *address)
{
    return atomic_load_explicit(&owned_slots[slot_of(address) % SLOT_ENTRIES],
                                memory_order_relaxed);
}

/* If so, a segment starts the slot. It may not fill it. */
FAST_PATH bool is_in_owned_slot(const void *address)
{
    return slot_entry(address) == slot_of(address);
}

/* Fails if the entry is taken. */
static inline bool claim_slot(const void *address)
{
    return atomic_compare_exchange_strong(&owned_slots[slot_of(address) % SLOT_ENTRIES],
                                          &(uint32_t){0}, slot_of(address));
}

static inline void give_up_slot(const void *address)
{
    owned_slots[slot_of(address) % SLOT_ENTRIES] = 0;
}
