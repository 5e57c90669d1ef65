#pragma once
#include "core/spans.h"

/* ==== Inboxes: blocks that other threads have freed, on their way home ========================
 * Any thread pushes a whole chain with one compare-and-swap. Only the holder of the arena's lock
 * takes blocks out, and it takes a whole list at once, so a head that comes round again does no
 * harm. The push releases the chain's links and the program's last writes, and the taker acquires
 * them. List 0 is for blocks that have no class. */

/* Linux gives no address of more than 48 bits, unless a hint asks for one. */
enum { LENGTH_SHIFT = 48, UNCOUNTED = UINT16_MAX };

/* With more than this waiting, its owner is not keeping up. */
enum { FULL_INBOX_BYTES = 256 << 10 };

/* A refill from an inbox may be this many times as long as a list's usual limit. */
enum { INBOX_REFILL_FACTOR = 4 };

struct inbox {
    /* Raised before a push and lowered after a take, so it is never too small. */
    _Alignas(CACHE_LINE_BYTES) _Atomic size_t bytes;
    /* Each has the address of the first block, and above that the length, up to UNCOUNTED. */
    _Atomic uint64_t lists[CLASS_COUNT];
    /* What is left of the lists that were taken. It needs the lock. */
    _Alignas(CACHE_LINE_BYTES) struct free_block *opened[CLASS_COUNT];
};

/* Linked blocks of one class. The link of the last means nothing. */
struct chain {
    struct free_block *first, *last;
    size_t count;
};

static inline struct free_block *first_in(uint64_t list)
{
    return (struct free_block *)(uintptr_t)(list & (((uint64_t)1 << LENGTH_SHIFT) - 1));
}

static inline size_t inbox_bytes(struct inbox *inbox)
{
    return atomic_load_explicit(&inbox->bytes, memory_order_relaxed);
}

/* `chain` must not be empty, and has just one block if its class is 0. */
static inline size_t chain_bytes(unsigned size_class, struct chain chain)
{
    return size_class ? chain.count * size_classes[size_class].bytes : chunk_of(chain.first)->bytes;
}

/* Returns how many bytes are then waiting. */
static inline size_t inbox_push(struct inbox *inbox, unsigned size_class, struct chain chain)
{
    COUNT(inbox_trips, 1);
    size_t bytes = chain_bytes(size_class, chain);
    bytes += atomic_fetch_add_explicit(&inbox->bytes, bytes, memory_order_relaxed);
    _Atomic uint64_t *list = &inbox->lists[size_class];
    uint64_t old = atomic_load_explicit(list, memory_order_relaxed), longer;
    do {
        set_next(chain.last, first_in(old));
        uint64_t length = smaller((old >> LENGTH_SHIFT) + chain.count, UNCOUNTED);
        longer = length << LENGTH_SHIFT | (uintptr_t)chain.first;
    } while (!atomic_compare_exchange_weak_explicit(list, &old, longer, memory_order_release,
                                                    memory_order_relaxed));
    return bytes;
}

/* These two need the lock. */
static inline bool inbox_has(struct inbox *inbox, unsigned size_class)
{
    return inbox->opened[size_class] ||
           atomic_load_explicit(&inbox->lists[size_class], memory_order_relaxed);
}

/* Takes between one and `most` blocks of a class that it has; of class 0, just one. */
static inline struct batch inbox_take(struct inbox *inbox, unsigned size_class, size_t most)
{
    COUNT(inbox_trips, 1);
    struct chain chain = {inbox->opened[size_class], NULL, UNCOUNTED};
    if (!chain.first) {
        uint64_t list =
            atomic_exchange_explicit(&inbox->lists[size_class], 0, memory_order_acquire);
        chain = (struct chain){first_in(list), NULL, list >> LENGTH_SHIFT};
    }
    /* A list that fits is not walked, since each step may have to wait for another core. */
    most = size_class ? smaller(most, UNCOUNTED - 1) : 1;
    if (chain.count > most) {
        struct free_block *next = chain.first;
        for (chain.count = 0; chain.count < most && next; chain.count++)
            next = next_of(chain.last = next);
        set_next(chain.last, NULL);
        COUNT(blocks_walked, chain.count);
        inbox->opened[size_class] = next;
    }
    atomic_fetch_sub_explicit(&inbox->bytes, chain_bytes(size_class, chain), memory_order_relaxed);
    return (struct batch){chain.first, (unsigned)chain.count};
}
