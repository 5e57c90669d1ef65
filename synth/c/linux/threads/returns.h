#pragma once
#include "arenas.h"

/* ==== Returns: freed blocks go back to the arena that they came from ==========================
 * A free never waits for a lock. Blocks of the thread's own home go to their spans if its lock is
 * free, and all others go to an inbox. The owner empties that as it allocates. If the owner is idle
 * or has ended, the inbox fills, and then those who push to it empty it too. */

enum { PARCELS = 8 };

/* What one free has done about the budget. */
struct payment {
    size_t least_bytes; /* to release if any is owed; a slice is released in any case */
    bool is_made;
    bool leaves_debt;
};

static inline void unlock_after_frees(struct arena *arena, struct payment *payment)
{
    heap_report_news(&arena->heap);
    if (UNLIKELY(heap_owes_pages(&arena->heap))) {
        payment->leaves_debt |= payment->is_made || heap_pay(&arena->heap, payment->least_bytes);
        payment->is_made = true;
    }
    arena_unlock(arena);
}

SLOW_PATH void send_home(struct arena *arena, unsigned size_class, struct chain chain,
                         struct payment *payment)
{
    if (arena == &lost_arena || inbox_push(&arena->inbox, size_class, chain) <= FULL_INBOX_BYTES ||
        !try_lock(&arena->lock))
        return;
    arena_collect(arena, size_class, 2 * chain.count);
    unlock_after_frees(arena, payment);
}

/* Whether the caller may give blocks to this arena itself. If so, it is now locked. */
static inline bool enter_arena(struct arena *arena, const struct arena *home)
{
    if (HAS_ONE_THREAD)
        return arena != &lost_arena;
    return (arena == home || (HAS_HOT_GROUPS && arena == HOT_ARENA)) && try_lock(&arena->lock);
}

/* Sorts the blocks into a chain for each arena. */
SLOW_PATH void return_mixed(struct free_block *block, unsigned size_class, const struct arena *home,
                            struct payment *payment)
{
    struct chain parcels[PARCELS] = {0};
    for (struct free_block *next; block; block = next) {
        next = next_of(block);
        struct arena *arena = arena_of(block);
        struct chain *parcel = &parcels[((uintptr_t)arena - (uintptr_t)FIRST_HOME) / sizeof *arena % PARCELS];
        if (parcel->count && arena_of(parcel->first) != arena) {
            send_home(arena_of(parcel->first), size_class, *parcel, payment);
            parcel->count = 0;
        }
        if (parcel->count++)
            set_next(parcel->last, block);
        else
            parcel->first = block;
        parcel->last = block;
    }
    for (struct chain *parcel = parcels; parcel < parcels + PARCELS; parcel++) {
        if (!parcel->count)
            continue;
        struct arena *arena = arena_of(parcel->first);
        if (enter_arena(arena, home)) {
            set_next(parcel->last, NULL);
            arena_give_small(arena, size_class, parcel->first);
            unlock_after_frees(arena, payment);
        } else {
            send_home(arena, size_class, *parcel, payment);
        }
    }
}

/* A fork handler may be freeing in a child whose arenas have yet to be repaired. */
static inline void heed_own_fork(void)
{
    if (UNLIKELY(forking_parent))
        pass_fork_gate();
}

/* Takes a list of blocks of one class. Returns whether the process is left over budget. */
static inline bool return_small(struct free_block *block, unsigned size_class,
                                const struct arena *home)
{
    if (!block)
        return false;
    COUNT(flushes, 1);
    heed_own_fork();
    struct payment payment = {0, false, false};
    struct arena *arena = arena_of(block);
    if (enter_arena(arena, home)) {
        block = arena_give_small(arena, size_class, block);
        unlock_after_frees(arena, &payment);
    }
    if (block)
        return_mixed(block, size_class, home, &payment);
    return payment.leaves_debt;
}

/* With `pays_in_full`, it may release as much as the block's own size, however long that takes. */
SLOW_PATH void return_large(void *block, const struct arena *home, bool pays_in_full)
{
    heed_own_fork();
    struct payment payment = {pays_in_full ? chunk_of(block)->bytes : 0, false, false};
    struct arena *arena = arena_of(block);
    if (enter_arena(arena, home)) {
        arena_give_large(arena, block);
        unlock_after_frees(arena, &payment);
    } else {
        send_home(arena, 0, (struct chain){block, block, 1}, &payment);
    }
}
