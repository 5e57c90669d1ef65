/* Notices the end of each thread, by the destructor of a key. DynamoRIO reports that itself. */
#ifndef HEAPSMITH_THREAD_ENDS_H
#define HEAPSMITH_THREAD_ENDS_H

#include "ring.h"

#include <limits.h>
#include <pthread.h>

#if IN_DYNAMORIO
static inline void watch_this_thread(void) {}
#else
/* For a later key, glibc would allocate, and the trace would have a call that is not the program's. */
enum { KEYS_WITHOUT_ALLOCATION = 32 };

static pthread_key_t end_key;
static _Atomic bool has_end_key;

/* It asks to be called again, so that it comes after the other destructors and their frees. Sanitizers
 * end their own part of a thread in the very last round. */
static void count_destructor_round(void *round)
{
    if ((uintptr_t)round + 1 < PTHREAD_DESTRUCTOR_ITERATIONS)
        pthread_setspecific(end_key, (char *)round + 1);
    else
        ring_end_thread();
}

__attribute__((constructor(101))) static void create_end_key(void)
{
    if (pthread_key_create(&end_key, count_destructor_round) == 0)
        has_end_key = true;
}

/* The recorder may be linked into a library that is closed while threads still run. */
__attribute__((destructor)) static void delete_end_key(void)
{
    if (atomic_exchange(&has_end_key, false))
        pthread_key_delete(end_key);
}

static inline void watch_this_thread(void)
{
    if (has_end_key && end_key < KEYS_WITHOUT_ALLOCATION)
        pthread_setspecific(end_key, (void *)1);
}
#endif

#endif
