/* Memory that is freed serves other sizes and threads, or goes back to the system. The bounds are
 * loose: each is far from both what reuse gives and what a leak would. Each case is a process. */
#define _GNU_SOURCE
#include "check.h"

#include <malloc.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>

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

static size_t start;

static void other_classes(void)
{
    /* Too little for any to go back to the system in between. */
    for (size_t size = 32; size <= 1024; size += 32) {
        fill(MIB, size);
        free_shuffled(NULL);
    }
    CHECK(resident_bytes() < start + 4 * MIB);
}

static void system_and_trim(void)
{
    for (size_t size = 200; size < 64 * MIB; size *= 300) {
        fill(150 * MIB, size);
        CHECK(resident_bytes() > start + 130 * MIB);
        free_shuffled(NULL);
        CHECK(resident_bytes() < start + 10 * MIB);
        malloc_trim(0);
        CHECK(resident_bytes() < start + MIB);
    }
}

static void other_threads(void)
{
    for (int round = 0; round < 100; round++) {
        fill(MIB, 100);
        in_thread(free_shuffled, NULL);
    }
    CHECK(resident_bytes() < start + 4 * MIB);
}

static void *burst_twice(void *unused)
{
    for (int round = 0; round < 2; round++) {
        fill(40 * MIB, 2000);
        free_shuffled(NULL);
    }
    return unused;
}

/* strerror's buffer for an unknown error is freed by libc after the destructors have run. */
static void *end_with_late_free(void *unused)
{
    for (size_t index = 0; index < block_count; index++)
        CHECK(malloc(40));
    CHECK(block_count == 0 || strerror(9999));
    return unused;
}

static void thread_exit(void)
{
    for (size_t calls = 0; calls < 80; calls++) {
        block_count = calls % 2 ? calls / 2 : 0;
        in_thread(end_with_late_free, NULL);
    }
    pthread_key_create(&late_key, late_destructor);
    for (int round = 0; round < 4000; round++)
        in_thread(use_many_sizes, NULL);
    CHECK(resident_bytes() < start + MIB);
    /* What it leaves is kept for the next thread, but not for long. */
    in_thread(burst_twice, NULL);
    for (int waits = 0; resident_bytes() >= start + 4 * MIB; waits++)
        CHECK(waits < 3000 && usleep(10000) == 0);
}

static void untouched_calloc(void)
{
    for (int round = 0; round < 2; round++) {
        for (int index = 0; index < 500; index++)
            CHECK((blocks[index] = calloc(200, KIB)));
        CHECK(resident_bytes() < start + 20 * MIB);
        for (int index = 0; index < 500; index++)
            if (index % 50)
                free(blocks[index]);
    }
}

/* More than the kernel allows a process mappings. */
static void many_large(void)
{
    for (int index = 0; index < 70000; index++)
        CHECK(malloc(MIB));
}

int main(void)
{
    void (*const cases[])(void) = {other_classes, system_and_trim,  other_threads,
                                   thread_exit,   untouched_calloc, many_large};
    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++) {
        if (fork() == 0) {
            memset(blocks, 1, sizeof blocks);
            start = resident_bytes();
            cases[index]();
            _exit(0);
        }
        int status;
        CHECK(wait(&status) > 0 && status == 0);
    }
}
