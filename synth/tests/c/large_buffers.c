/* A large buffer that is made and freed over and over is faulted in twice, not every time. */
#define _GNU_SOURCE
#include "advice.h"

#include <malloc.h>
#include <string.h>
#include <sys/resource.h>

enum { ROUNDS = 8 };

static size_t faulted_bytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (size_t)usage.ru_minflt * (size_t)getpagesize();
}

static void *written(char *block, size_t size)
{
    CHECK(block);
    for (size_t at = 0; at < size; at += 4 * KIB)
        block[at] = 1;
    return block;
}

static void *aligned(size_t size)
{
    return aligned_alloc(2 * MIB, size);
}

static void *zeroed(size_t size)
{
    return calloc(size, 1);
}

static void *grown(size_t size)
{
    void *block = NULL;
    for (size_t part = size / 64; part <= size; part *= 2)
        block = written(realloc(block, part), part);
    return block;
}

static void cycle(void *(*make)(size_t), size_t size, size_t shrinking)
{
    size_t before = faulted_bytes();
    for (size_t round = 0; round < ROUNDS; round++)
        free(written(make(size - round * shrinking), size - round * shrinking));
    CHECK(faulted_bytes() - before < 3 * size);
}

static void rising_sizes(void)
{
    for (size_t size = 3 * MIB; size < 32 * MIB; size += size)
        cycle(malloc, size, 0);
    cycle(malloc, 31 * MIB, 0);
}

/* clang-format off */
static void falling_sizes(void) { cycle(malloc, 20000000, 100000); }
static void with_alignment(void) { cycle(aligned, 20 * MIB, 0); }
static void with_calloc(void) { cycle(zeroed, 20 * MIB, 0); }
static void with_realloc(void) { cycle(grown, 20 * MIB, 0); }
/* clang-format on */

static void *one_job(void *size)
{
    for (int index = 0; index < 100; index++) /* so that the thread joins an arena */
        free(malloc(5000));
    void *second = written(malloc(3 * MIB), 3 * MIB);
    free(written(malloc((size_t)size), (size_t)size));
    free(second);
    return NULL;
}

static void thread_after_thread(void)
{
    size_t size = 20 * MIB, before = faulted_bytes();
    for (int round = 0; round < ROUNDS; round++)
        in_thread(one_job, (void *)size);
    CHECK(faulted_bytes() - before < 4 * size);
}

static void several_at_once(void)
{
    size_t size = 20 * MIB, before = 0;
    for (int round = 0; round < 6; round++) {
        void *blocks[4];
        before = faulted_bytes();
        for (int index = 0; index < 4; index++)
            blocks[index] = written(malloc(size), size);
        for (int index = 0; index < 4; index++)
            free(blocks[index]);
    }
    CHECK(faulted_bytes() - before < MIB);
}

static void sparse_and_zeroed(void)
{
    size_t before = faulted_bytes();
    for (int round = 0; round < ROUNDS; round++)
        free(written(zeroed(40 * MIB), 1));
    CHECK(faulted_bytes() - before < MIB);
}

static void too_large_to_keep(void)
{
    size_t size = 70 * MIB, start = resident_bytes();
    free(written(malloc(size), MIB));
    char *after_sparse = written(malloc(size), size);
    CHECK(!has_advice(after_sparse, " hg"));
    CHECK(mprotect(after_sparse, size, PROT_NONE) == 0);
    free(after_sparse);
    CHECK(resident_bytes() < start + MIB);
    CHECK(has_advice(malloc(size), " hg") == system_takes_advice());
    CHECK(!has_advice(malloc(size), " hg"));
}

int main(void)
{
    RUN_EACH(rising_sizes, falling_sizes, with_alignment, with_calloc, with_realloc,
             thread_after_thread, several_at_once, sparse_and_zeroed, too_large_to_keep);
}
