/* Replays calls on a generated allocator, through its interface and on the real kernel. Prints the
 * checksum of its addresses. Usage: checksum OBJECTS */
#include <stdlib.h>

#include "calls.h"
#include "heapsmith_alloc.h"

int main(int argument_count, char **arguments)
{
    void **blocks = calloc(strtoull(arguments[argument_count - 1], NULL, 10), sizeof *blocks);
    uint64_t checksum = 0;
    for (const struct call *call; (call = next_call());) {
        void **block = &blocks[call->object];
        if (call->kind == FREE) {
            heapsmith_free(*block);
            continue;
        }
        *block = call->kind == REALLOCATE ? heapsmith_realloc(*block, call->size)
                 : call->align_log2
                     ? heapsmith_aligned_alloc((size_t)1 << call->align_log2, call->size)
                     : heapsmith_malloc(call->size);
        checksum = add_to_checksum(checksum, *block);
    }
    return printf("%llu\n", (unsigned long long)checksum) < 0;
}
