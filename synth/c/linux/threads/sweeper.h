#pragma once
#include "decay.h"
#include "process/host.h"

/* ==== The sweeper: a thread that does the rounds of decay while the program's own are idle ====
 * It starts only in a process that has several threads already, and a heap that is worth it. It
 * ends when either stops being so, and with the main thread, so that it keeps no process alive. It
 * is started from malloc and never from free, which glibc calls with the lock on its stacks held. */

enum { LEAST_SWEPT_BYTES = 4 << 20, ROUNDS_ALONE = 3 };

static _Atomic enum sweeper_state { SWEEPER_ABSENT, SWEEPER_RUNNING, SWEEPER_UNWANTED } sweeper;

/* Threads whose caches are open. The process may have more. */
static _Atomic unsigned open_caches;

static inline bool has_sweeper(void)
{
    return atomic_load_explicit(&sweeper, memory_order_relaxed) == SWEEPER_RUNNING;
}

static inline bool is_worth_sweeping(void)
{
    return budget.used_bytes + budget.idle_bytes >= LEAST_SWEPT_BYTES;
}

static inline bool change_sweeper(enum sweeper_state from, enum sweeper_state to)
{
    return atomic_compare_exchange_strong(&sweeper, &from, to);
}

static inline bool sweep(void)
{
    static unsigned rounds_left = ROUNDS_ALONE;
    lock(&decay_lock);
    if (!decay.arena)
        decay_begin_round(false);
    while (decay.arena)
        decay_step();
    /* It stays for long enough that what the last threads left can go stale. */
    bool is_needed = is_worth_sweeping() && (open_caches > 1 || system_thread_count() > 2);
    bool stays = is_needed || --rounds_left;
    if (is_needed || !stays)
        rounds_left = ROUNDS_ALONE;
    unlock(&decay_lock);
    if (!stays)
        change_sweeper(SWEEPER_RUNNING, SWEEPER_ABSENT);
    return stays;
}

/* A library that is not the process's malloc may be unloaded under a thread that it has started. */
static inline bool may_start_sweeper(void)
{
    return HAS_SWEEPER && !HAS_ONE_THREAD && (!FOR_SHARED_LIBRARY || is_first_malloc) &&
           !forking_parent && sweeper == SWEEPER_ABSENT && is_worth_sweeping();
}

/* The caller holds no lock, and is ready for malloc to be called again. */
RARE_PATH void consider_sweeper(uint32_t now_ms)
{
    /* Counting threads takes a system call, and a refusal may last, so it is not tried often. */
    enum { MS_BETWEEN_TRIES = 100 };
    static _Atomic uint32_t last_try_ms;
    if (now_ms - last_try_ms < MS_BETWEEN_TRIES)
        return;
    last_try_ms = now_ms;
    if ((open_caches > 1 || system_thread_count() > 1) &&
        change_sweeper(SWEEPER_ABSENT, SWEEPER_RUNNING) && !system_start_chore(sweep))
        change_sweeper(SWEEPER_RUNNING, SWEEPER_ABSENT);
}

/* For the end of the main thread. */
static inline void dismiss_sweeper(void)
{
    sweeper = SWEEPER_UNWANTED;
    system_end_chore();
}
