/* What the C tests share. */
#pragma once
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition)                                                       \
    do {                                                                       \
        if (!(condition)) {                                                    \
            dprintf(2, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
            _exit(1);                                                          \
        }                                                                      \
    } while (0)

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

static inline uint64_t random_below(uint64_t *state, uint64_t bound)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (*state >> 24) % bound;
}

/* Every order of magnitude up to 2^bits is as likely as the next. */
static inline size_t random_size(uint64_t *state, unsigned bits)
{
    return random_below(state, (uint64_t)2 << random_below(state, bits));
}

enum statm_field { ADDRESS_SPACE, RESIDENT_PAGES, SHARED_PAGES, DATA_AND_STACK = 5 };

static inline size_t statm_bytes(enum statm_field field)
{
    char text[128] = {0}, *rest = text;
    int file = open("/proc/self/statm", O_RDONLY);
    CHECK(read(file, text, sizeof text - 1) > 0);
    close(file);
    for (int skipped = 0; skipped < (int)field; skipped++)
        strtoul(rest, &rest, 10);
    return strtoul(rest, NULL, 10) * (size_t)getpagesize();
}

static inline size_t resident_bytes(void)
{
    return statm_bytes(RESIDENT_PAGES) - statm_bytes(SHARED_PAGES);
}

static inline void in_thread(void *(*work)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, argument) == 0 && pthread_join(thread, NULL) == 0);
}

/* Each case gets a process, and so a heap, of its own. */
#define RUN_EACH(...)                                                           \
    do {                                                                        \
        void (*const cases[])(void) = {__VA_ARGS__};                            \
        for (size_t index = 0; index < sizeof cases / sizeof *cases; index++) { \
            if (fork() == 0)                                                    \
                cases[index](), _exit(0);                                       \
            int status;                                                         \
            CHECK(wait(&status) > 0 && status == 0);                            \
        }                                                                       \
    } while (0)

/* Untouched memory that ends where an access would fault, and starts within a page of the like. */
static inline char *fenced_memory(size_t bytes)
{
    size_t page = (size_t)getpagesize(), inner = (bytes + page - 1) / page * page;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    char *outer = (char *)mmap(NULL, inner + 2 * page, PROT_NONE, flags, -1, 0);
    CHECK(outer != MAP_FAILED && mprotect(outer + page, inner, PROT_READ | PROT_WRITE) == 0);
    madvise(outer + page, inner, MADV_NOHUGEPAGE);
    return outer + page + inner - bytes;
}
