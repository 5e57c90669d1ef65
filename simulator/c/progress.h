/* A count that one thread raises and others wait for. */
#pragma once
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline void sleep_while(_Atomic uint32_t *word, uint32_t value)
{
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL);
}

static inline void wake_all(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

struct progress {
    _Atomic uint32_t count;
    /* Waiters sleep on this and not on the count, which may not change between their look at it and
     * the wake-up that uses up their flag. */
    _Atomic uint32_t wake_ups;
    _Atomic bool is_awaited;
};

/* If it returns true, `wake_waiters` must follow. */
static inline bool publish(struct progress *progress, uint32_t count)
{
    progress->count = count;
    return progress->is_awaited && atomic_exchange(&progress->is_awaited, false);
}

static inline void wake_waiters(struct progress *progress)
{
    progress->wake_ups++;
    wake_all(&progress->wake_ups);
}

static inline void await_count(struct progress *progress, uint64_t count)
{
    enum { SPINS_BEFORE_SLEEP = 2000 };
    for (uint32_t spins = 0; progress->count < count; spins++) {
        if (spins < SPINS_BEFORE_SLEEP)
            continue;
        uint32_t wake_ups = progress->wake_ups;
        progress->is_awaited = true;
        if (progress->count < count)
            sleep_while(&progress->wake_ups, wake_ups);
    }
}
