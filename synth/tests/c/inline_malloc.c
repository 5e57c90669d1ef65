/* Plain C, whose malloc is inlined by flags alone. */
#define _GNU_SOURCE
#include <string.h>

#include "check.h"

__attribute__((noinline)) char *make_node(void)
{
    return malloc(24);
}

int main(int count, char **arguments)
{
    void *(*volatile indirect)(size_t) = malloc;
    for (int round = 0; round < 1000 * count; round++) {
        char *blocks[] = {make_node(), strdup("twenty-three characters"), make_node(),
                          indirect(24)};
        for (int one = 0; one < 4; one++)
            for (int other = 0; other < one; other++)
                CHECK(blocks[one] && blocks[one] != blocks[other]);
        for (int index = 0; index < 4; index++)
            free(blocks[index]);
    }
    return !arguments;
}
