/* An allocator that logs to descriptor 8 how long its process ran, by its own reading of the clock. */
#define _GNU_SOURCE
#include <stdio.h>
#include <time.h>

void *__libc_malloc(size_t size), *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size), __libc_free(void *block);

/* clang-format off */
void *malloc(size_t size) { return __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return __libc_calloc(count, size); }
void *realloc(void *block, size_t size) { return __libc_realloc(block, size); }
void free(void *block) { __libc_free(block); }
/* clang-format on */

static struct timespec start, end;

__attribute__((constructor)) static void note_start(void)
{
    clock_gettime(CLOCK_MONOTONIC, &start);
    __asm__ volatile(""); /* A tail call would come from the loader. */
}

__attribute__((destructor)) static void log_duration(void)
{
    clock_gettime(CLOCK_MONOTONIC, &end);
    dprintf(8, "%f\n",
            (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec) / 1e9);
}
