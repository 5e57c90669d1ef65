/* Reaches a generated allocator by its prefixed names, and through its header's inline paths.
 * Those are not for a shared library. */
#define HEAPSMITH_INLINE
#include "heapsmith_alloc.h"

#ifdef SHARED
#define heapsmith_inline_malloc heapsmith_malloc
#define heapsmith_inline_free(block, size) heapsmith_free(block)
#endif

static __attribute__((noinline)) void work(void)
{
    for (int round = 0; round < 100; round++) {
        heapsmith_inline_free(heapsmith_inline_malloc(71), 71);
        heapsmith_free(heapsmith_realloc(heapsmith_calloc(1, 7001), 7002));
        heapsmith_free(heapsmith_aligned_alloc(64, 7040));
    }
}

int main(void)
{
    work();
    return 0;
}
