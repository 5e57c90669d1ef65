/* Seeded random calls from several threads against a shadow heap. Blocks pass between threads
 * through shared slots, and each is filled to its usable size with a mark of its own, so that any
 * overlap or stray write shows. Usage: shadow SEED STEPS */
#define _GNU_SOURCE
#include "check.h"
#include "heapsmith_alloc.h"

#include <pthread.h>
#include <string.h>

enum { SLOTS = 4096, THREADS = 4, GENERATIONS = 3 };

static struct slot {
    pthread_mutex_t lock;
    unsigned char *block, mark;
    size_t usable;
} slots[SLOTS];

static unsigned long steps;

static int is_filled(const unsigned char *block, size_t bytes, unsigned char mark)
{
    return bytes == 0 || (block[0] == mark && memcmp(block, block + 1, bytes - 1) == 0);
}

static void adopt(struct slot *slot, void *block, size_t size, size_t alignment, uint64_t *random)
{
    CHECK(block && (uintptr_t)block % alignment == 0 && (uintptr_t)block % 8 == 0);
#ifndef ALIGNED_TO_8
    CHECK((uintptr_t)block % 16 == 0);
#endif
    CHECK(size == 0 || size % 16 || (uintptr_t)block % 16 == 0);
    slot->block = block;
    slot->usable = heapsmith_malloc_usable_size(block);
    slot->mark = (unsigned char)(1 + random_below(random, 255));
    CHECK(slot->usable >= size);
    memset(block, slot->mark, slot->usable);
}

static void allocate_into(struct slot *slot, size_t size, uint64_t *random)
{
    size_t alignment = 1;
    void *block = NULL;
    switch (random_below(random, 8)) {
    case 0:
        block = heapsmith_calloc(size, 1);
        CHECK(block && is_filled(block, size, 0));
        break;
    case 1:
        alignment = (size_t)8 << random_below(random, random_below(random, 100) ? 11 : 24);
        block = heapsmith_aligned_alloc(alignment, size);
        break;
    case 2:
        block = heapsmith_realloc(NULL, size);
        break;
    default:
        block = heapsmith_malloc(size);
    }
    adopt(slot, block, size, alignment, random);
}

static void change(struct slot *slot, size_t size, uint64_t *random)
{
    CHECK(heapsmith_malloc_usable_size(slot->block) == slot->usable);
    CHECK(is_filled(slot->block, slot->usable, slot->mark));
    uint64_t choice = random_below(random, 6);
    if (choice > 1) {
        heapsmith_free(slot->block);
        slot->block = NULL;
        return;
    }
    size = 1 + (choice ? size : slot->usable + size % 5000);
    unsigned char *block = heapsmith_realloc(slot->block, size);
    CHECK(block && is_filled(block, size < slot->usable ? size : slot->usable, slot->mark));
    adopt(slot, block, size, 1, random);
}

static void *work(void *seed)
{
    uint64_t random = (uintptr_t)seed;
    for (unsigned long step = 0; step < steps; step++) {
        struct slot *slot = &slots[random_below(&random, SLOTS)];
        size_t size = random_size(&random, random_below(&random, 200) ? 14 : 23);
        pthread_mutex_lock(&slot->lock);
        (slot->block ? change : allocate_into)(slot, size, &random);
        pthread_mutex_unlock(&slot->lock);
    }
    return NULL;
}

int main(int argument_count, char **arguments)
{
    CHECK(argument_count == 3);
    uintptr_t seed = strtoul(arguments[1], NULL, 10) * 1000;
    steps = strtoul(arguments[2], NULL, 10);
    for (int generation = 0; generation < GENERATIONS; generation++) {
        pthread_t threads[THREADS];
        for (int index = 0; index < THREADS; index++)
            CHECK(pthread_create(&threads[index], NULL, work, (void *)seed++) == 0);
        for (int index = 0; index < THREADS; index++)
            pthread_join(threads[index], NULL);
#ifdef HEAPSMITH_CHECKER
        CHECK(!heapsmith_check());
#endif
    }
    for (struct slot *slot = slots; slot < slots + SLOTS; slot++) {
        CHECK(!slot->block || is_filled(slot->block, slot->usable, slot->mark));
        heapsmith_free(slot->block);
    }
}
