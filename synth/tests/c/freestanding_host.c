/* Gives a freestanding allocator its lock and, before main, several dirty and crooked regions. */
#define _GNU_SOURCE
#include "check.h"
#include "heapsmith_alloc.h"

#include <pthread.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void heapsmith_lock(void)
{
    pthread_mutex_lock(&lock);
}

void heapsmith_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

/* Threads share a number and change it, as if they were interrupted and moved between cores. */
unsigned heapsmith_core(void)
{
    static _Thread_local unsigned calls;
    return ((unsigned)gettid() + calls++ / 50) % 4;
}

__attribute__((constructor)) static void add_regions(void)
{
    const size_t sizes[] = {5000, 572 * KIB, 1024 * MIB, 3 * MIB + 1};
    for (size_t index = 0; index < sizeof sizes / sizeof *sizes; index++) {
        char *region = fenced_memory(sizes[index]);
        memset(region, 0xff, sizes[index] < 4 * MIB ? sizes[index] : 4 * MIB);
        CHECK((index ? heapsmith_add_memory : heapsmith_init)(region, sizes[index]) == 0);
    }
    CHECK(heapsmith_add_fast_memory(fenced_memory(200 * KIB), 200 * KIB) == 0);
}
