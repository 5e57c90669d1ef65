/* For a design with huge pages from the first byte, that knows 4 MiB to be dense and 16 MiB sparse. */
#define _GNU_SOURCE
#include <malloc.h>
#include <sys/prctl.h>

#include "advice.h"

static void each_size_gets_its_advice(void)
{
    int is_taken = system_takes_advice();
    char *unknown = malloc(9 * MIB);
    CHECK(has_advice(malloc(24), " hg") == is_taken);
    CHECK(has_advice(malloc(5 * MIB), " hg") == is_taken);
    CHECK(has_advice(malloc(20 * MIB), " nh") == is_taken);
    CHECK(!has_advice(unknown, " hg") && !has_advice(unknown, " nh"));
    CHECK(has_advice(realloc(malloc(3 * MIB), 6 * MIB), " hg") == is_taken);
    CHECK(has_advice(realloc(malloc(5 * MIB), 17 * MIB), " nh") == is_taken);
}

/* As on a system that has them switched off. */
static void pages_come_early_without_huge_ones_too(void)
{
    CHECK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
    size_t early = 0, all = 0;
    for (size_t count = 0; count < 16 * MIB / 32; count++) {
        char *block = malloc(24), *next_page = (char *)((uintptr_t)block | 4095) + 1 + 8 * KIB;
        unsigned char is_resident = 0;
        if (count % 1000 == 0 && mincore(next_page, 1, &is_resident) == 0)
            early += is_resident & 1, all++;
    }
    CHECK(early > all / 2);
}

/* Its parent has allocated nothing, so the child's heap is new. */
static void a_child_that_hardly_allocates_gets_none(void)
{
    size_t start = resident_bytes();
    CHECK(!has_advice(memset(malloc(24), 1, 24), " hg") && resident_bytes() < start + MIB);
}

/* It counts addresses, which go with the pages whether or not the system gave a huge one. */
static void the_rest_of_a_huge_page_is_counted_and_goes_back_once_growth_stops(void)
{
    size_t start = resident_bytes();
    char *block = NULL;
    for (size_t bytes = 0; bytes < 5 * MIB || (uintptr_t)block % (2 * MIB) > 256 * KIB; bytes += 32)
        block = memset(malloc(24), 1, 24);
    CHECK(mallinfo2().arena + 512 * KIB > resident_bytes() - start);
    size_t mapped = statm_bytes(ADDRESS_SPACE);
    for (int waited = 0; statm_bytes(ADDRESS_SPACE) + MIB > mapped; waited++) {
        CHECK(waited < 60000);
        free(malloc(20 * KIB));
        usleep(1000);
    }
    CHECK(resident_bytes() - start < 7 * MIB);
}

int main(void)
{
    RUN_EACH(a_child_that_hardly_allocates_gets_none, pages_come_early_without_huge_ones_too,
             the_rest_of_a_huge_page_is_counted_and_goes_back_once_growth_stops);
    each_size_gets_its_advice();
}
