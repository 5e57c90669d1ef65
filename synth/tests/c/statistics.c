/* glibc's functions for statistics describe this heap, from any thread. */
#define _GNU_SOURCE
#include "check.h"

#include <malloc.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

enum { BLOCKS = 10000 };

static size_t in_use(void)
{
    struct mallinfo2 info = mallinfo2();
    CHECK(info.arena == info.uordblks + info.fordblks && info.fordblks <= info.arena);
    return info.uordblks + info.hblkhd;
}

static void *ask(void *unused)
{
    CHECK(mallopt(M_MMAP_THRESHOLD, 4096) == 1 && mallinfo().arena > 0 && in_use() > 0);
    return unused;
}

static void each_route_is_counted(void)
{
    for (size_t size = 24; size < 100 * MIB; size *= 12) {
        size_t before = in_use();
        void *block = malloc(size);
        CHECK(in_use() - before >= size &&
              in_use() - before <= malloc_usable_size(block) + 4 * KIB);
        block = realloc(block, 2 * size);
        CHECK(in_use() - before >= 2 * size);
        free(block);
        CHECK(in_use() == before);
    }
}

static void the_total_follows_resident_memory(void)
{
    static void *blocks[BLOCKS];
    size_t start = resident_bytes();
    for (int index = 0; index < BLOCKS; index++)
        blocks[index] = memset(malloc(3000), 1, 3000);
    for (int step = 0; step < 2; step++) {
        size_t resident = resident_bytes() - start;
        /* The system may have refused the last huge page, which a trim then gives up. */
        size_t refused = step ? 0 : 2 * MIB;
        CHECK(mallinfo2().arena < resident + refused + MIB && resident < mallinfo2().arena + MIB);
        for (int index = 0; index < BLOCKS && !step; index++)
            if (index % 100 > 9)
                free(blocks[index]);
        malloc_trim(0);
    }
    CHECK(in_use() > 3000000 && in_use() < 3200000);
}

static void the_texts_have_the_same_figures(void)
{
    char text[1000] = "", expected[100];
    FILE *file = tmpfile();
    CHECK(malloc(70 * MIB) && setvbuf(file, NULL, _IONBF, 0) == 0 && malloc_info(1, file) == -1);
    int standard_error = dup(2);
    dup2(fileno(file), 2);
    malloc_stats();
    dup2(standard_error, 2);
    CHECK(malloc_info(0, file) == 0 && pread(fileno(file), text, sizeof text - 1, 0) > 0);
    sprintf(expected, "in use bytes     = %10zu\n", in_use());
    CHECK(strstr(text, expected));
    sprintf(expected, "<total type=\"mmap\" count=\"1\" size=\"%zu\"/>", mallinfo2().hblkhd);
    CHECK(strstr(text, expected) && strstr(text, "</malloc>"));
}

static void threads_ask_first(void)
{
    pthread_t threads[4];
    for (int index = 0; index < 4; index++)
        CHECK(pthread_create(&threads[index], NULL, ask, NULL) == 0);
    for (int index = 0; index < 4; index++)
        pthread_join(threads[index], NULL);
}

int main(void)
{
    RUN_EACH(each_route_is_counted, the_total_follows_resident_memory,
             the_texts_have_the_same_figures, threads_ask_first);
}
