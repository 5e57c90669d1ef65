/* Under limits on address space, data and locked memory, nearly all that is allowed can be used. */
#define _GNU_SOURCE
#include "check.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>
#include <sys/resource.h>

enum { THREADS = 8, NOBODY = 65534 };

static void *(*volatile resize)(void *, size_t) = realloc;

/* Given an argument, the design starts on a huge page. */
static size_t huge_page_bytes;

static void allow(int resource, size_t more_bytes)
{
    size_t bytes = statm_bytes(resource == RLIMIT_AS ? ADDRESS_SPACE : DATA_AND_STACK) + more_bytes;
    CHECK(setrlimit(resource, &(struct rlimit){bytes, bytes}) == 0);
}

/* A chain of blocks, linked by their first words. */
static void **fill(size_t size, size_t most_bytes, size_t *total)
{
    void **chain = NULL, **block;
    for (*total = 0; *total < most_bytes && (block = malloc(size)); *total += size) {
        *block = chain;
        chain = block;
    }
    return chain;
}

static void free_chain(void **chain)
{
    for (void **next; chain; chain = next) {
        next = *chain;
        free(chain);
    }
}

static void check_room(size_t least_bytes)
{
    for (size_t size = 208; size < 4 * MIB; size *= 11) {
        size_t total;
        void **chain = fill(size, SIZE_MAX, &total);
        CHECK(errno == ENOMEM && total + size > least_bytes);
        CHECK(resize(chain, 8) && (chain = *chain, 1));
        free_chain(chain);
    }
}

/* clang-format off */
static void address_space(void) { allow(RLIMIT_AS, 20 * MIB), check_room(17 * MIB); }
static void data(void) { allow(RLIMIT_DATA, 20 * MIB), check_room(17 * MIB); }
/* clang-format on */

/* Root is above the limit. */
static void lock_all(int flags)
{
    CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8 * MIB, 8 * MIB}) == 0);
    CHECK((getuid() != 0 || setuid(NOBODY) == 0) && mlockall(flags) == 0);
}

static void locked_first(void)
{
    lock_all(MCL_CURRENT | MCL_FUTURE);
    size_t start = resident_bytes();
    CHECK(malloc(100) && resident_bytes() < start + MIB / 2 + huge_page_bytes);
    check_room(3 * MIB);
}

static void locked_later(void)
{
    size_t total;
    void **chain = fill(100, MIB, &total);
    lock_all(MCL_CURRENT);
    free_chain(chain);
    char *zeroes = calloc(MIB / 8, 1);
    CHECK(zeroes && zeroes[0] == 0 && memcmp(zeroes, zeroes + 1, MIB / 8 - 1) == 0);
}

static pthread_barrier_t barrier;

static void *allocate_a_little(void *unused)
{
    pthread_barrier_wait(&barrier);
    size_t total;
    fill(64, 6400, &total);
    CHECK(total == 6400);
    pthread_barrier_wait(&barrier);
    return unused;
}

/* There is not even room for an arena each. */
static void threads(void)
{
    pthread_t all[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int index = 0; index < THREADS; index++)
        CHECK(pthread_create(&all[index], NULL, allocate_a_little, NULL) == 0);
    allow(RLIMIT_AS, MIB / 2);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
}

static void *allocate_and_stay(void *unused)
{
    size_t total;
    fill(2000, 100 * KIB, &total);
    pthread_barrier_wait(&barrier);
    pause();
    return unused;
}

/* Nothing can take back what the heap has mapped ahead when a stack is mapped. */
static void room_for_stacks(void)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 * KIB);
    pthread_barrier_init(&barrier, NULL, 2);
    lock_all(MCL_CURRENT | MCL_FUTURE);
    CHECK(malloc(100));
    size_t start = statm_bytes(ADDRESS_SPACE);
    for (int index = 0; index < THREADS; index++) {
        CHECK(pthread_create(&(pthread_t){0}, &small, allocate_and_stay, NULL) == 0);
        pthread_barrier_wait(&barrier);
    }
    CHECK(statm_bytes(ADDRESS_SPACE) - start < THREADS * 280 * KIB);
}

static void *leave_a_hole(void *unused)
{
    size_t total;
    void **chain = fill(5000, 8 * MIB, &total);
    free_chain(*chain);
    pthread_barrier_wait(&barrier);
    pause();
    return unused;
}

static void free_memory_of_another_arena(void)
{
    size_t total;
    fill(64, 6400, &total);
    pthread_barrier_init(&barrier, NULL, 2);
    CHECK(pthread_create(&(pthread_t){0}, NULL, leave_a_hole, NULL) == 0);
    pthread_barrier_wait(&barrier);
    allow(RLIMIT_AS, 0);
    check_room(6 * MIB);
}

static void growth_needs_no_second_copy(void)
{
    allow(RLIMIT_AS, 100 * MIB);
    char *block = strcpy(malloc(60 * MIB), "kept");
    CHECK(malloc(4 * MIB) && (block = resize(block, 90 * MIB)) && strcmp(block, "kept") == 0);
}

/* Another mapping lies where a segment would grow. */
static void mapping_in_the_way(void)
{
    char *wanted = (char *)(((uintptr_t)malloc(100) + 4 * MIB) & ~(MIB - 1));
    char *other = mmap(wanted, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(other == wanted);
    memset(other, 0x55, MIB);
    size_t total;
    void **chain = fill(300, 20 * MIB, &total);
    CHECK(total >= 20 * MIB);
    for (void **block = chain; block; block = *block)
        CHECK((size_t)((char *)block - other) >= MIB);
    free_chain(chain);
    malloc_trim(0);
    CHECK(other[0] == 0x55 && memcmp(other, other + 1, MIB - 1) == 0);
}

int main(int argument_count, char **arguments)
{
    huge_page_bytes = argument_count > 1 && arguments[1] ? 2 * MIB : 0;
    RUN_EACH(address_space, data, locked_first, locked_later, threads, room_for_stacks,
             free_memory_of_another_arena, growth_needs_no_second_copy, mapping_in_the_way);
}
