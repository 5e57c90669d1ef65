/* The C library allocates between two inlined calls, and each must get a block of its own. */
#define _GNU_SOURCE
#define HEAPSMITH_INLINE
#include "check.h"
#include "heapsmith_alloc.h"

#include <string.h>

void *blocks[300];

int main(int argument_count, char **arguments)
{
    CHECK(argument_count == 2 && strlen(arguments[1]) == 24);
    for (void **block = blocks; block < blocks + 300; block += 3) {
        void *first = heapsmith_inline_malloc(32);
        void *second = strdup(arguments[1]);
        void *third = heapsmith_inline_malloc(32);
        block[0] = first, block[1] = second, block[2] = third;
    }
    void *volatile *seen = blocks;
    for (int index = 1; index < 300; index++)
        CHECK(seen[index] != seen[index - 1]);
}
