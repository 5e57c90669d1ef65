#pragma once
#include "base.h"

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

static inline void open_fork_gate(void)
{
    int saved_errno = errno;
    if (atomic_exchange(&fork_gate, 0))
        syscall(SYS_futex, &fork_gate, FUTEX_WAKE_IN_PROCESS, INT32_MAX, NULL);
    errno = saved_errno;
}

RARE_PATH void pass_fork_gate(void)
{
    uint32_t patience = fork_gate;
    if (forking_parent) {
        /* Another library's fork handler is allocating, and may come before ours in the child. */
        if (getpid() != forking_parent)
            repair_in_child();
    } else if (patience) {
        int saved_errno = errno;
        struct timespec limit = {0, patience * 1000000L};
        if (syscall(SYS_futex, &fork_gate, FUTEX_WAIT_IN_PROCESS, patience, &limit) < 0 &&
            errno == ETIMEDOUT)
            open_fork_gate();
        errno = saved_errno;
    }
}

/* Comes before a lock is chosen, since a repair can change which lock guards a block. */
static inline void heed_fork(void)
{
    if (UNLIKELY(atomic_load_explicit(&fork_gate, memory_order_relaxed) | (uint32_t)forking_parent))
        pass_fork_gate();
}

/* A process cannot gain a thread while its only one is in here. All zeroes is an unlocked mutex in
 * glibc and musl. */
static inline void lock_at_once(pthread_mutex_t *mutex)
{
    if (!HAS_ONE_THREAD)
        pthread_mutex_lock(mutex);
}

static inline void lock(pthread_mutex_t *mutex)
{
    heed_fork();
    lock_at_once(mutex);
}

static inline void unlock(pthread_mutex_t *mutex)
{
    if (!HAS_ONE_THREAD)
        pthread_mutex_unlock(mutex);
}
