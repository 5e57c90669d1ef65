/* In a process: succeeds if 10,000 objects of 1,100 bytes fit in a heap of this many KiB. */
#include <stdlib.h>

#include "heapsmith_alloc.h"

int main(int argument_count, char **arguments)
{
    size_t bytes = strtoul(arguments[argument_count - 1], NULL, 10) << 10;
    heapsmith_init(malloc(bytes), bytes);
    for (int count = 0; count < 10000; count++)
        if (!heapsmith_malloc(1100))
            return 1;
    return 0;
}
