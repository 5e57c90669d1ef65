#pragma once
#include "sweeper.h"
#include "memory/direct.h"
#include "thread_ends.h"

/* ==== The fork handlers: see Locks for the plan ===============================================
 * It does not matter in which order they run among those of other libraries. */

/* A fork takes longer the more page tables it has to copy. */
enum { KIB_COPIED_PER_MILLISECOND = 8 << 10, LEAST_PATIENCE = 2, MOST_PATIENCE = 100 };

static inline void before_fork(void)
{
    if (HAS_ONE_THREAD)
        return;
    forking_parent = getpid();
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    size_t milliseconds = (size_t)usage.ru_maxrss / KIB_COPIED_PER_MILLISECOND;
    fork_gate = (uint32_t)smaller(LEAST_PATIENCE + milliseconds, MOST_PATIENCE);
    /* Waits for the threads that are past the gate. */
    for (struct arena *arena = arenas; arena < END_OF_ARENAS; arena++) {
        lock_at_once(&arena->lock);
        unlock(&arena->lock);
    }
}

static inline void after_fork_in_parent(void)
{
    forking_parent = 0;
    open_fork_gate();
}

static inline void arena_start_afresh(struct arena *arena)
{
    for (struct segment *segment = arena->heap.segments; segment; segment = segment->next)
        segment->heap = &lost_arena.heap;
    lost_arena.heap.used_bytes += arena->heap.used_bytes;
    lost_arena.small_bytes += arena->small_bytes;
    lost_arena.large_bytes += arena->large_bytes;
    memset(arena, 0, sizeof *arena);
}

/* The cache sets this, to count the one thread that a child has. */
static void (*rejoin_in_child)(void);

/* In the child. A lock that is taken belongs to a thread that the child does not have. */
static inline void after_fork_in_child(void)
{
    if (!forking_parent)
        return;
    forking_parent = 0;
    fork_gate = 0;
    budget.used_bytes = budget.idle_bytes = 0;
    for (struct arena *arena = arenas; arena < END_OF_ARENAS; arena++) {
        if (arena->lock.is_held)
            arena_start_afresh(arena);
        arena->thread_count = 0;
        budget.used_bytes += arena->heap.reported.used_bytes;
        budget.idle_bytes += arena->heap.reported.idle_bytes;
    }
    memset(&decay_lock, 0, sizeof decay_lock);
    decay.arena = NULL;
    sweeper = SWEEPER_ABSENT;
    system_forget_chore();
    open_caches = 0;
    rejoin_in_child();
    memset(&direct_lock, 0, sizeof direct_lock);
    forget_other_threads();
}

/* The traces of a child show only what it allocates itself, so its paging must go by that too. Thinning
 * what it has inherited would make it copy pages that it now shares. */
static inline void start_as_child(void)
{
    after_fork_in_child();
#ifndef ON_ELF_LOADER
    is_forked_child = true;
#endif
    for (struct arena *arena = arenas; arena < END_OF_ARENAS; arena++) {
        arena->heap.dense_growth = 0;
        arena->loose_bytes_thinned = arena->loose_bytes_before = arena_loose_bytes(arena);
    }
    decay.arena = NULL;
}

static inline void start_watching_forks(void (*rejoin)(void))
{
    rejoin_in_child = rejoin;
    repair_in_child = after_fork_in_child;
    pthread_atfork(before_fork, after_fork_in_parent, start_as_child);
}
