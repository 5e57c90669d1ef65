#pragma once
#include "base.h"

/* ==== Ownership: which addresses are ours =====================================================
 * Another allocator's pointer can reach free, as when the loader or a kernel made it. Nothing may
 * be read near such a pointer, so a bitmap has the answer. Only its pages in use become resident. */

enum owned { OWNED_SEGMENT, OWNED_DIRECT_BLOCK, OWNED_KINDS };
enum { SLOT_COUNT = (1ull << 48) / SEGMENT_BYTES };

/* For each kind, a bit for each segment's worth of addresses. */
static _Atomic uint64_t owned_slots[SLOT_COUNT / 64][OWNED_KINDS];

FAST_PATH size_t slot_of(const void *address)
{
    return (uintptr_t)address / SEGMENT_BYTES % SLOT_COUNT;
}

FAST_PATH bool is_owned(enum owned kind, const void *address)
{
    size_t slot = slot_of(address);
    return atomic_load_explicit(&owned_slots[slot / 64][kind], memory_order_relaxed) >> slot % 64 &
           1;
}

/* Ownership must end before the memory is unmapped, since another may then map it. */
static inline void set_owned(enum owned kind, const void *address, bool owned)
{
    size_t slot = slot_of(address);
    if (owned)
        owned_slots[slot / 64][kind] |= (uint64_t)1 << slot % 64;
    else
        owned_slots[slot / 64][kind] &= ~((uint64_t)1 << slot % 64);
}
