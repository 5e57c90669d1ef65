/* Memory that is freed serves other sizes and threads, or goes back to the system. The bounds are
 * loose: each is far from both what reuse gives and what a leak would. Usage: reuse CASE */
#define _GNU_SOURCE
#include "check.h"

#include <pthread.h>
#include <string.h>

enum { MOST_BLOCKS = 1 << 20 };

static void *blocks[MOST_BLOCKS];
static size_t block_count;
static pthread_key_t late_key;

static void fill(size_t total, size_t size)
{
    for (block_count = 0; block_count < total / size; block_count++)
        blocks[block_count] = memset(malloc(size), 1, size);
}

static void *free_shuffled(void *unused)
{
    for (uint64_t random = 3; block_count; block_count--) {
        size_t index = random_below(&random, block_count);
        free(blocks[index]);
        blocks[index] = blocks[block_count - 1];
    }
    return unused;
}

static void in_thread(void *(*work)(void *))
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static void *use_many_sizes(void *unused)
{
    for (size_t size = 16; size <= 1024; size += 48) {
        fill(4 * KIB, size);
        free_shuffled(NULL);
    }
    pthread_setspecific(late_key, malloc(1000));
    return unused;
}

/* Asks to be called again, so that it allocates in every round of destructors. */
static void late_destructor(void *block)
{
    static _Thread_local int rounds;
    free(block);
    free(memset(malloc(700), 1, 700));
    if (++rounds < 4)
        pthread_setspecific(late_key, malloc(1000));
}

int main(int argument_count, char **arguments)
{
    CHECK(argument_count == 2);
    memset(blocks, 1, sizeof blocks);
    size_t start = resident_bytes();
    if (strcmp(arguments[1], "other-classes") == 0) {
        /* Too little for any to go back to the system in between. */
        for (size_t size = 32; size <= 1024; size += 32) {
            fill(MIB, size);
            free_shuffled(NULL);
        }
        CHECK(resident_bytes() < start + 4 * MIB);
    } else if (strcmp(arguments[1], "system") == 0) {
        for (size_t size = 200; size < 64 * MIB; size *= 300) {
            fill(150 * MIB, size);
            CHECK(resident_bytes() > start + 130 * MIB);
            free_shuffled(NULL);
            CHECK(resident_bytes() < start + (size == 200 ? 10 : 75) * MIB);
        }
    } else if (strcmp(arguments[1], "other-threads") == 0) {
        for (int round = 0; round < 100; round++) {
            fill(MIB, 100);
            in_thread(free_shuffled);
        }
        CHECK(resident_bytes() < start + 4 * MIB);
    } else if (strcmp(arguments[1], "thread-exit") == 0) {
        pthread_key_create(&late_key, late_destructor);
        for (int round = 0; round < 4000; round++)
            in_thread(use_many_sizes);
        CHECK(resident_bytes() < start + MIB);
    } else {
        CHECK(strcmp(arguments[1], "untouched-calloc") == 0);
        for (int index = 0; index < 500; index++)
            CHECK((blocks[index] = calloc(200, KIB)));
        CHECK(resident_bytes() < start + 10 * MIB);
    }
}
