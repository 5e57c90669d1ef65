/* For a design whose blocks of up to 256 bytes lie in birth order. */
#define _GNU_SOURCE
#include <malloc.h>
#include <string.h>

#include "check.h"

enum { RECORDS = 60000, PARTS = 4 };

static const size_t part_bytes[PARTS] = {32, 16, 48, 80};
static char *records[RECORDS][PARTS];

static void make(size_t index)
{
    for (size_t part = 0; part < PARTS; part++)
        CHECK((records[index][part] = malloc(part_bytes[part])));
}

static void drop(size_t index)
{
    for (size_t part = 0; part < PARTS; part++) {
        CHECK(malloc_usable_size(records[index][part]) == part_bytes[part]);
        free(records[index][part]);
    }
}

static size_t percent_within(long bytes)
{
    size_t close = 0;
    for (size_t index = 0; index < RECORDS; index++)
        close += labs(records[index][PARTS - 1] - records[index][0]) <= bytes;
    return close * 100 / RECORDS;
}

static void neighbours_stay_together_as_the_heap_ages(void)
{
    uint64_t random = 1;
    for (size_t index = 0; index < RECORDS; index++)
        make(index);
    CHECK(percent_within(32 + 16 + 48) >= 95);
    size_t fresh_bytes = resident_bytes();
    /* As a collector does, it frees many at a time. */
    for (int round = 0; round < 30; round++) {
        for (size_t index = 0; index < RECORDS; index++)
            if (random_below(&random, 3) == 0)
                drop(index), records[index][0] = NULL;
        for (size_t index = 0; index < RECORDS; index++)
            if (!records[index][0])
                make(index);
    }
    CHECK(percent_within(4096) >= 80);
    CHECK(resident_bytes() < fresh_bytes + fresh_bytes / 10);
}

/* Each block is replaced by one of another size, which leaves the most awkward holes. */
static void random_sizes_do_not_make_it_grow(void)
{
    static char *blocks[RECORDS];
    uint64_t random = 2;
    size_t start = resident_bytes(), live_bytes = 0;
    for (size_t step = 0; step < 40 * RECORDS; step++) {
        char **block = &blocks[random_below(&random, RECORDS)];
        size_t size = 1 + random_below(&random, random_below(&random, 4) ? 64 : 256);
        live_bytes -= malloc_usable_size(*block);
        free(*block);
        live_bytes += malloc_usable_size(*block = memset(malloc(size), 1, size));
    }
    CHECK(resident_bytes() - start - sizeof blocks < live_bytes + live_bytes * 2 / 5);
}

static void *make_and_drop(void *unused)
{
    for (size_t index = 0; index < 20; index++)
        make(index);
    for (size_t index = 0; index < 20; index++)
        drop(index);
    return unused;
}

static void a_thread_gives_its_span_back(void)
{
    in_thread(make_and_drop, NULL);
    struct mallinfo2 before = mallinfo2();
    for (int thread = 0; thread < 300; thread++)
        in_thread(make_and_drop, NULL);
    CHECK(mallinfo2().uordblks < before.uordblks + 8 * KIB);
}

static void empty_spans_go_back(void)
{
    size_t start = resident_bytes();
    for (size_t index = 0; index < RECORDS; index++)
        make(index);
    for (size_t index = 0; index < RECORDS; index++)
        drop(index * 7 % RECORDS);
    malloc_trim(0);
    CHECK(resident_bytes() < start + sizeof records + MIB / 2);
}

int main(void)
{
    RUN_EACH(neighbours_stay_together_as_the_heap_ages, random_sizes_do_not_make_it_grow,
             a_thread_gives_its_span_back, empty_spans_go_back);
}
