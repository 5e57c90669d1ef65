/* The replayer's wait for another thread, where a wake-up that brings no news comes at the worst
 * moment: after the waiter has decided to sleep, and before it does. A wait that misses the next
 * wake-up ends with the alarm. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void before_system_call(void);
#define syscall(...) (before_system_call(), syscall(__VA_ARGS__))
#include "progress.h"

static struct progress progress;
static _Atomic bool has_interfered;

static void raise_to(uint32_t count)
{
    if (publish(&progress, count))
        wake_waiters(&progress);
}

static void before_system_call(void)
{
    if (!atomic_exchange(&has_interfered, true))
        raise_to(progress.count);
}

static void *raise_later(void *unused)
{
    while (!has_interfered)
        usleep(1000);
    usleep(100000);
    raise_to(1);
    return unused;
}

int main(void)
{
    alarm(30);
    pthread_t raiser;
    pthread_create(&raiser, NULL, raise_later, NULL);
    await_count(&progress, 1);
    printf("%u\n", progress.count);
    return pthread_join(raiser, NULL);
}
