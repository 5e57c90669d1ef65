#pragma once
#include "kernel.h"

/* ==== Locks, and what a fork does to them =====================================================
 * No lock is held across a fork. After the fork handlers, glibc waits for locks of its own, on its
 * streams and since 2.41 for popen, and other handlers wait for theirs. A thread that has one of
 * those may be in malloc, and has to get through.
 *
 * So a fork only closes a gate, where other threads wait for a bounded time. Should one of them be
 * inside a lock at the instant of the fork all the same, the child gives up what that guards. */

/* 0 while it is open, or else the longest wait in milliseconds. */
static _Atomic uint32_t fork_gate;
/* In the thread that is forking: the id of the parent process. */
static PER_THREAD pid_t forking_parent;

/* A layer above this one has the repair, and sets this before it registers any fork handler. */
static void (*repair_in_child)(void);

enum { FUTEX_WAIT_IN_PROCESS = 128, FUTEX_WAKE_IN_PROCESS = 129 };

/* Returns whether the time ran out. */
RARE_PATH bool sleep_while(_Atomic uint32_t *word, uint32_t value, uint32_t milliseconds)
{
    int saved_errno = errno;
    struct timespec limit = {0, milliseconds * 1000000L};
    bool is_overdue =
        syscall(SYS_futex, word, FUTEX_WAIT_IN_PROCESS, value, &limit) < 0 && errno == ETIMEDOUT;
    errno = saved_errno;
    return is_overdue;
}

RARE_PATH void wake_all(_Atomic uint32_t *word)
{
    int saved_errno = errno;
    syscall(SYS_futex, word, FUTEX_WAKE_IN_PROCESS, INT32_MAX, NULL);
    errno = saved_errno;
}

static inline void open_fork_gate(void)
{
    if (atomic_exchange(&fork_gate, 0))
        wake_all(&fork_gate);
}

RARE_PATH void pass_fork_gate(void)
{
    uint32_t patience = fork_gate;
    if (forking_parent) {
        /* Another library's fork handler is allocating, and may come before ours in the child. */
        if (getpid() != forking_parent)
            repair_in_child();
    } else if (patience && sleep_while(&fork_gate, patience, patience)) {
        open_fork_gate();
    }
}

/* Comes before a lock is chosen, since a repair can change which lock guards a block. */
static inline void heed_fork(void)
{
    if (UNLIKELY(atomic_load_explicit(&fork_gate, memory_order_relaxed) | (uint32_t)forking_parent))
        pass_fork_gate();
}

/* All zeroes is a free one. Unlocking is a plain store, which makes it half as dear as a mutex. In
 * return it may miss a thread that is just going to sleep, so no sleep is for long. */
struct lock {
    _Atomic uint32_t is_held, has_sleeper;
};

static inline bool take_if_free(struct lock *lock)
{
    return !atomic_load_explicit(&lock->is_held, memory_order_relaxed) &&
           !atomic_exchange_explicit(&lock->is_held, true, memory_order_acquire);
}

/* Locks are held briefly, so it tries for a while before it sleeps. */
SLOW_PATH void await_lock(struct lock *lock)
{
    enum { TRIES_BEFORE_SLEEP = 200, LONGEST_SLEEP_MS = 1 };
    for (unsigned tries = 0; !take_if_free(lock); tries++) {
        if (tries >= TRIES_BEFORE_SLEEP) {
            lock->has_sleeper = true;
            sleep_while(&lock->is_held, true, LONGEST_SLEEP_MS);
        }
#if defined __x86_64__
        __builtin_ia32_pause();
#elif defined __aarch64__
        __asm__ volatile("isb");
#endif
    }
}

/* A process cannot gain a thread while its only one is in here. */
static inline void lock_at_once(struct lock *lock)
{
    COUNT(locks, !HAS_ONE_THREAD);
    if (!HAS_ONE_THREAD && UNLIKELY(!take_if_free(lock)))
        await_lock(lock);
}

/* Never waits, not even at the gate. */
static inline bool try_lock(struct lock *lock)
{
    COUNT(locks, !HAS_ONE_THREAD);
    return HAS_ONE_THREAD ||
           (!atomic_load_explicit(&fork_gate, memory_order_relaxed) && take_if_free(lock));
}

static inline void lock(struct lock *lock)
{
    heed_fork();
    lock_at_once(lock);
}

static inline void unlock(struct lock *lock)
{
    if (HAS_ONE_THREAD)
        return;
    atomic_store_explicit(&lock->is_held, false, memory_order_release);
    if (UNLIKELY(atomic_load_explicit(&lock->has_sleeper, memory_order_relaxed))) {
        lock->has_sleeper = false;
        wake_all(&lock->is_held);
    }
}
