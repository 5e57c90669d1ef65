/* Each core's cache spares it the lock, and gives up its blocks when another core needs the memory. */
#define _GNU_SOURCE
#include "check.h"
#include "heapsmith_alloc.h"

enum { CORES = 3, HELD = 50000 };

static unsigned core, locks;
static void *held[HELD];

unsigned heapsmith_core(void)
{
    return core;
}

void heapsmith_lock(void)
{
    locks++;
}

void heapsmith_unlock(void) {}

int main(void)
{
    CHECK(heapsmith_init(fenced_memory(4 * MIB), 4 * MIB) == 0);
    size_t all = heapsmith_statistics().largest_block;
    for (int round = 0; round < 30000; round++) {
        core = (unsigned)round % CORES;
        heapsmith_free(heapsmith_malloc(48));
    }
    CHECK(locks < 5 * CORES);

    /* One core makes them, and the others free them in an order that leaves each span a few. */
    core = 0;
    for (int index = 0; index < HELD; index++)
        CHECK((held[index] = heapsmith_malloc(48)));
    for (int index = 0; index < HELD; index++) {
        core = 1 + (unsigned)index % (CORES - 1);
        heapsmith_free(held[index * 7919 % HELD]);
    }
    core = 0;
    CHECK(heapsmith_malloc(all));
}
