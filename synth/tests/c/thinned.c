/* Spans of any size, with survivors in runs or scattered, are thinned and filled again. No block is
 * harmed, and the checker finds the heap whole. */
#define _GNU_SOURCE
#include "check.h"
#include "heapsmith_alloc.h"

#include <string.h>

enum { BLOCKS = 1 << 17 };

static struct {
    unsigned char *start;
    size_t size;
} blocks[BLOCKS];

static void drop(size_t index)
{
    for (size_t at = 0; at < blocks[index].size; at++)
        CHECK(blocks[index].start[at] == (unsigned char)(index | 1));
    heapsmith_free(blocks[index].start);
    blocks[index].start = NULL, blocks[index].size = 0;
}

int main(void)
{
    uint64_t random = 1;
    for (int round = 0; round < 24; round++) {
        size_t size = 8 + random_size(&random, 14), count = 3 * MIB / size % BLOCKS;
        for (size_t index = 0; index < count; index++) {
            if (blocks[index].start)
                continue;
            unsigned char *block = blocks[index].start = heapsmith_calloc(1, size);
            CHECK(block[0] == 0 && memcmp(block, block + 1, size - 1) == 0);
            memset(block, (int)(index | 1), blocks[index].size = size);
        }
        size_t longest_gap = 2 + 24 * KIB / size;
        for (size_t index = 0; index < BLOCKS; index += 1 + random_below(&random, 2))
            for (size_t gap = random_below(&random, longest_gap); gap-- && index < BLOCKS;)
                drop(index++);
        heapsmith_malloc_trim(0);
        CHECK(!heapsmith_check());
    }
    for (size_t index = 0; index < BLOCKS; index++)
        drop(index);
}
