/* For the ELF loader's allocator, on loader_double.c. Its design knows no large size to be dense. */
#define _GNU_SOURCE
#include <malloc.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "check.h"

extern size_t guest_ram_bytes;
extern _Atomic size_t looks_at_ram;

static void leave_free(size_t bytes)
{
    guest_ram_bytes = resident_bytes() + bytes;
}

static size_t peak_bytes(void)
{
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return (size_t)usage.ru_maxrss * KIB;
}

/* Returns how many of the blocks would have faulted. */
static size_t fill(size_t bytes)
{
    size_t faults = 0;
    for (size_t count = 0; count < bytes / (20 * KIB); count++) {
        char *block = malloc(20 * KIB);
        unsigned char is_resident;
        CHECK(mincore((void *)(((uintptr_t)block | 4095) + 1), 1, &is_resident) == 0);
        faults += !(is_resident & 1);
        memset(block, 1, 20 * KIB);
    }
    return faults;
}

static void plentiful_ram_is_taken_early_in_few_steps(void)
{
    leave_free(1024 * MIB);
    size_t looks = looks_at_ram;
    CHECK(fill(40 * MIB) == 0 && looks_at_ram - looks < 40);
}

static void the_last_of_the_ram_is_not(void)
{
    for (size_t mib = 5; mib < 30; mib += 3) {
        leave_free(mib * MIB);
        size_t start = resident_bytes();
        CHECK(fill(mib * MIB - 400 * KIB) > 0 && resident_bytes() < start + mib * MIB);
    }
}

static void a_block_that_may_stay_unwritten_gets_no_early_pages(void)
{
    leave_free(1024 * MIB);
    fill(8 * MIB);
    size_t start = resident_bytes();
    for (int count = 0; count < 200; count++)
        CHECK(malloc(200 * KIB) && fill(20 * KIB) == 0);
    CHECK(resident_bytes() < start + 8 * MIB);
}

static void free_pages_make_room_for_a_mapping(void)
{
    leave_free(20 * MIB);
    fill(12 * MIB);
    char *blocks[14];
    for (int index = 0; index < 14; index++)
        blocks[index] = memset(malloc(200 * KIB), 1, 200 * KIB);
    for (int index = 0; index < 14; index++)
        free(blocks[index]);
    memset(malloc(7 * MIB), 1, 7 * MIB);
    CHECK(resident_bytes() < guest_ram_bytes);
}

static void a_growing_block_needs_ram_for_only_one(void)
{
    leave_free(28 * MIB);
    size_t start = peak_bytes(), moves = 0, size = 0;
    char *block = NULL;
    for (; size < 24 * MIB; size += 4 * KIB) {
        uintptr_t before = (uintptr_t)block;
        block = realloc(block, size + 4 * KIB);
        moves += (uintptr_t)block != before;
        memset(block + size, (int)(size / (4 * KIB) % 251), 4 * KIB);
    }
    for (size_t offset = 0; offset < size; offset += 509)
        CHECK(block[offset] == (char)(offset / (4 * KIB) % 251));
    CHECK(moves < 100 && peak_bytes() < start + 28 * MIB);
}

static void blocks_that_are_yet_to_be_written_count(void)
{
    leave_free(64 * MIB);
    char *blocks[100];
    for (int index = 0; index < 100; index++)
        blocks[index] = memset(malloc(100 * KIB), 1, 100 * KIB);
    for (int index = 0; index < 100; index++)
        free(blocks[index]);
    for (int index = 0; index < 5; index++)
        blocks[index] = malloc(12 * MIB);
    for (int index = 0; index < 5; index++)
        memset(blocks[index], 1, 12 * MIB);
    CHECK(resident_bytes() < guest_ram_bytes);
}

static void a_block_that_moves_into_a_hole_needs_ram_for_only_one(void)
{
    leave_free(1024 * MIB);
    free(malloc(30 * MIB)); /* The heap serves such sizes from now on. */
    char *hole = malloc(26 * MIB), *block = memset(malloc(24 * MIB), 1, 24 * MIB);
    CHECK(malloc(MIB));
    free(hole);
    malloc_trim(0);
    leave_free(16 * MIB);
    uintptr_t before = (uintptr_t)block;
    CHECK((uintptr_t)realloc(block, 25 * MIB + 512 * KIB) < before && peak_bytes() < 40 * MIB);
}

int main(void)
{
    CHECK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
    RUN_EACH(plentiful_ram_is_taken_early_in_few_steps, the_last_of_the_ram_is_not,
             a_block_that_may_stay_unwritten_gets_no_early_pages,
             free_pages_make_room_for_a_mapping, a_growing_block_needs_ram_for_only_one,
             blocks_that_are_yet_to_be_written_count,
             a_block_that_moves_into_a_hole_needs_ram_for_only_one);
}
