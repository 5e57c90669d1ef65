/* Keeps one object in fifty from a first phase, and then needs as much again in another size. */
#include <stdlib.h>
#include <string.h>

enum { COUNT = 100000 };

static void *passing[COUNT], *volatile kept;

__attribute__((noinline)) static void *filled(size_t size)
{
    void *block = malloc(size);
    if (!block)
        abort();
    kept = memset(block, 1, size);
    return block;
}

int main(void)
{
    for (int index = 0; index < COUNT; index++) {
        passing[index] = filled(64);
        if (index % 50 == 0)
            kept = filled(64);
    }
    for (int index = 0; index < COUNT; index++)
        free(passing[index]);
    for (int index = 0; index < COUNT / 2; index++)
        kept = filled(128);
    return 0;
}
