/* jemalloc's extensions, as Redis, Valkey and folly call them. With ALONE, jemalloc is not linked. */
#define _GNU_SOURCE
#include "check.h"

#include <errno.h>
#include <jemalloc/jemalloc.h>
#include <string.h>

enum { BLOCKS = 50000, BYTES = 200 };

static size_t figure(const char *name)
{
    size_t value = 0;
    CHECK(mallctl("epoch", NULL, NULL, &(uint64_t){1}, sizeof(uint64_t)) == 0);
    CHECK(mallctl(name, &value, &(size_t){sizeof value}, NULL, 0) == 0);
    return value;
}

static unsigned small_figure(const char *name)
{
    unsigned value = 0;
    CHECK(mallctl(name, &value, &(size_t){sizeof value}, NULL, 0) == 0);
    return value;
}

static void blocks_mix(void)
{
    for (size_t size = 1; size < 80 * MIB; size = size * 5 + 3) {
        for (int log2 = 0; log2 < 16; log2 += 6) {
            int flags = MALLOCX_LG_ALIGN(log2) | MALLOCX_TCACHE_NONE;
            char *block = mallocx(size, flags | MALLOCX_ZERO);
            size_t usable = sallocx(block, flags);
            CHECK(nallocx(size, flags) >= size && usable >= nallocx(size, flags));
            CHECK((uintptr_t)block % (1u << log2) == 0 && usable == malloc_usable_size(block));
            CHECK(block[size - 1] == 0 && xallocx(block, usable, 0, flags) == usable);
            block[0] = 7;
            if (size < MIB) {
                block = rallocx(block, 2 * usable, flags | MALLOCX_ZERO);
                CHECK((uintptr_t)block % (1u << log2) == 0 && block[0] == 7 && !block[usable]);
            }
            free(block);
        }
        void *block = malloc(size);
        CHECK(malloc_usable_size(block) >= nallocx(size, 0));
        sdallocx(block, size, 0);
        dallocx(rallocx(malloc(size), 2 * size, 0), 0);
    }
}

static void growth_is_in_place(void)
{
    for (int log2 = 0; log2 < 9; log2 += 8) {
        int flags = MALLOCX_LG_ALIGN(log2) | MALLOCX_ZERO, moves = 0;
        char *block = mallocx(5000, flags);
        for (size_t size = 5000; size < 200 * KIB; size += 256) {
            char *grown = rallocx(block, size, flags);
            moves += grown != block;
            CHECK((block = grown)[size - 1] == 0);
            block[size - 1] = 1;
        }
        CHECK(moves < 20);
        free(block);
    }
}

/* As Redis adds it up. */
static size_t room_in_bins(void)
{
    size_t room = 0;
    for (unsigned bin = 0; bin < small_figure("arenas.nbins"); bin++) {
        char size[60], regions[60], used[60], slabs[60];
        sprintf(size, "arenas.bin.%u.size", bin);
        sprintf(regions, "arenas.bin.%u.nregs", bin);
        sprintf(used, "stats.arenas.4096.bins.%u.curregs", bin);
        sprintf(slabs, "stats.arenas.4096.bins.%u.curslabs", bin);
        room += (small_figure(regions) * figure(slabs) - figure(used)) * figure(size);
    }
    return room;
}

static void keep_text(void *kept, const char *text)
{
    strcat(kept, text);
}

static void statistics_and_purge(void)
{
    static void *blocks[BLOCKS];
    size_t before = figure("stats.allocated"), total = 0;
    for (int round = 0; round < 2; round++) { /* The second teaches the heap to keep its memory. */
        for (int index = 0; index < BLOCKS; index++)
            blocks[index] = memset(malloc(BYTES), 1, BYTES);
        total = BLOCKS * malloc_usable_size(blocks[0]);
        CHECK(figure("stats.allocated") - before - total < 64 * KIB);
        CHECK(figure("stats.active") >= figure("stats.allocated"));
        CHECK(figure("stats.resident") >= figure("stats.active"));
        CHECK(figure("stats.arenas.4096.small.allocated") >= total && room_in_bins() < MIB);
        char text[400] = "", expected[40];
        malloc_stats_print(keep_text, text, NULL);
        sprintf(expected, "Allocated: %zu,", figure("stats.allocated"));
        CHECK(strstr(text, expected));
        for (int half = 0; half < 2; half++) {
            for (int index = half; index < BLOCKS; index += 2)
                free(blocks[index]);
            CHECK(half || room_in_bins() - total * 4 / 10 < total / 5);
        }
    }
    size_t resident = resident_bytes(), reported = figure("stats.resident");
    char purge[40];
    sprintf(purge, "arena.%u.purge", small_figure("arenas.narenas"));
    CHECK(mallctl(purge, NULL, NULL, NULL, 0) == 0);
    CHECK(resident_bytes() < resident - total / 2 &&
          figure("stats.resident") < reported - total / 2);
}

static void unknown_figures_are_refused(void)
{
    uint64_t *counter;
    CHECK(mallctl("thread.allocatedp", &counter, &(size_t){sizeof counter}, NULL, 0) == ENOENT);
    CHECK(mallctl("no.such.name", NULL, NULL, NULL, 0) == ENOENT);
    CHECK(mallctl("stats.allocated", &counter, &(size_t){1}, NULL, 0) == EINVAL);
}

#ifndef ALONE
static void paths_of_numbers(void)
{
    size_t path[8], length = 8, bytes = 0;
    CHECK(mallctlnametomib("stats.arenas.0.large.allocated", path, &length) == 0);
    path[2] = MALLCTL_ARENAS_ALL;
    CHECK(malloc(9 * MIB) && !mallctlbymib(path, length, &bytes, &(size_t){sizeof bytes}, NULL, 0));
    CHECK(bytes >= 9 * MIB);
}

static void own_arenas_stay_with_jemalloc(void)
{
    void *ours = malloc(9);
    CHECK(mallctl("arenas.lookup", &(unsigned){0}, &(size_t){sizeof(unsigned)}, &ours,
                  sizeof ours) == EINVAL);
    unsigned arena = small_figure("arenas.create");
    int flags = MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE;
    char name[60];
    sprintf(name, "stats.arenas.%u.large.allocated", arena);
    void *first = rallocx(mallocx(10, flags), MIB, flags), *second = rallocx(malloc(9), MIB, flags);
    CHECK(figure(name) == 2 * MIB && malloc_usable_size(first) == sallocx(second, flags));
    free(first);
    dallocx(second, flags);
    CHECK(figure(name) == 0);
}
#endif

int main(void)
{
    RUN_EACH(blocks_mix, growth_is_in_place, statistics_and_purge, unknown_figures_are_refused);
#ifndef ALONE
    RUN_EACH(paths_of_numbers, own_arenas_stay_with_jemalloc);
#endif
}
