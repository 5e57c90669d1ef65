/* What C, POSIX and glibc promise of each function at its edges, under the standard names. */
#define _GNU_SOURCE
#include "check.h"
#include "heapsmith_alloc.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>
#include <sys/resource.h>

/* musl has none. */
void *pvalloc(size_t size);

#define FAILS_WITH(error, call) CHECK((errno = 0, (call) == NULL && errno == (error)))

/* Hidden from the compiler, which would warn of the calls that must fail. */
static void *(*volatile resize)(void *, size_t) = realloc;
static void *(*volatile resize_array)(void *, size_t, size_t) = reallocarray;
static volatile size_t largest = SIZE_MAX, odd_alignment = 24;

static void standard_names_are_replaced(void)
{
    void *volatile standard[] = {
        malloc,   free,           calloc, realloc, reallocarray,      aligned_alloc,
        memalign, posix_memalign, valloc, pvalloc, malloc_usable_size};
    void *own[] = {heapsmith_malloc,
                   heapsmith_free,
                   heapsmith_calloc,
                   heapsmith_realloc,
                   heapsmith_reallocarray,
                   heapsmith_aligned_alloc,
                   heapsmith_memalign,
                   heapsmith_posix_memalign,
                   heapsmith_valloc,
                   heapsmith_pvalloc,
                   heapsmith_malloc_usable_size};
    for (size_t index = 0; index < sizeof own / sizeof *own; index++)
        CHECK(standard[index] == own[index]);
}

static void zero_and_null(void)
{
    void *first = malloc(0), *second = calloc(0, largest);
    CHECK(first && second && first != second);
    CHECK(resize(first, 0) == NULL && malloc_usable_size(NULL) == 0);
    free(second);
    free(NULL);
}

static void impossible_sizes_fail_and_keep_the_old_block(void)
{
    const size_t sizes[] = {largest,         largest - 15, largest - 4096, largest - 32 * MIB,
                            largest / 2 + 1, largest / 2,  largest / 8};
    const size_t old_sizes[] = {24, 50000, 40 * MIB};
    for (const size_t *size = sizes; size < sizes + 7; size++) {
        void *untouched = &untouched;
        FAILS_WITH(ENOMEM, malloc(*size));
        FAILS_WITH(ENOMEM, calloc(*size, 16));
        FAILS_WITH(ENOMEM, memalign(64, *size));
        FAILS_WITH(ENOMEM, aligned_alloc(largest / 2 + 1, *size));
        FAILS_WITH(ENOMEM, valloc(*size));
        FAILS_WITH(ENOMEM, pvalloc(*size));
        CHECK(posix_memalign(&untouched, 4096, *size) == ENOMEM && untouched == &untouched);
        for (const size_t *old_size = old_sizes; old_size < old_sizes + 3; old_size++) {
            char *block = strcpy(malloc(*old_size), "kept");
            FAILS_WITH(ENOMEM, resize(block, *size));
            FAILS_WITH(ENOMEM, resize_array(block, *size, 16));
            CHECK(strcmp(block, "kept") == 0 && malloc_usable_size(block) >= *old_size);
            free(block);
        }
    }
}

static void alignments(void)
{
    void *block;
    CHECK(posix_memalign(&block, 0, 8) == EINVAL && posix_memalign(&block, 4, 8) == EINVAL);
    CHECK(posix_memalign(&block, odd_alignment, 8) == EINVAL);
    FAILS_WITH(EINVAL, aligned_alloc(odd_alignment, 8));
    FAILS_WITH(EINVAL, memalign(largest, 8));
    for (size_t alignment = 1; alignment <= 256 * MIB; alignment *= 2) {
        for (size_t size = 0; size < 9000; size = size * 3 + 1) {
            void *first = aligned_alloc(alignment, size),
                 *second = memalign(alignment * 3 / 4 + 1, size);
            CHECK(first && second && ((uintptr_t)first | (uintptr_t)second) % alignment == 0);
            memset(first, 1, size); /* free looks at which pages of a mapping were written */
            free(first);
            free(second);
        }
    }
    size_t page = (size_t)getpagesize();
    CHECK((uintptr_t)valloc(1) % page == 0 && malloc_usable_size(pvalloc(page + 1)) >= 2 * page);
}

static void realloc_works_in_place(void)
{
    void *block = malloc(250 * KIB); /* under every design's direct_kib */
    CHECK(resize(block, 10 * KIB) == block && malloc_usable_size(block) < 11 * KIB);
    CHECK(resize(block, 200 * KIB) == block);
    free(block);
}

/* With the address space capped: every route runs out cleanly, and its memory then serves the next. */
static void exhaustion(void)
{
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){256 * MIB, 256 * MIB}) == 0);
    const size_t sizes[] = {200, 70000, 20 * MIB, 200};
    for (const size_t *size = sizes; size < sizes + 4; size++) {
        void **chain = NULL, **block;
        size_t total = 0;
        for (errno = 0; (block = malloc(*size)); total += *size) {
            *block = chain;
            chain = block;
        }
        CHECK(errno == ENOMEM && total > 100 * MIB);
        FAILS_WITH(ENOMEM, resize(chain, 128 * MIB));
        for (errno = EDOM; chain; chain = block) {
            block = *chain;
            free(chain);
        }
        CHECK(errno == EDOM);
    }
}

int main(void)
{
    standard_names_are_replaced();
    zero_and_null();
    realloc_works_in_place();
    impossible_sizes_fail_and_keep_the_old_block();
    alignments();
    exhaustion();
}
