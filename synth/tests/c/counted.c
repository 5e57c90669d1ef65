/* The counters follow the calls, those of the header's inline functions too. */
#define _GNU_SOURCE
#define HEAPSMITH_INLINE
#include "check.h"
#include "heapsmith_alloc.h"

#include <string.h>

#ifdef HEAPSMITH_STATISTICS
static unsigned long long counter(const char *wanted)
{
    unsigned long long value;
    const char *name;
    for (unsigned index = 0; (name = heapsmith_counter(index, &value)); index++)
        if (strcmp(name, wanted) == 0)
            return value;
    _exit(3);
}
#endif

/* So that its code can be looked at. */
__attribute__((noinline)) void *make_node(void)
{
    return heapsmith_inline_malloc(24);
}

int main(void)
{
    static char *blocks[3000];
    for (int round = 0; round < 3; round++) {
        for (size_t size = 0; size < 3000; size++) {
            blocks[size] = round == 1 ? heapsmith_malloc(size) : heapsmith_inline_malloc(size);
            CHECK(heapsmith_malloc_usable_size(blocks[size]) >= size);
            memset(blocks[size], (int)size, size);
        }
        for (size_t size = 0; size < 3000; size++) {
            CHECK(!size || (blocks[size][0] == (char)size && blocks[size][size - 1] == (char)size));
            if (round == 2)
                heapsmith_free(blocks[size]);
            else
                heapsmith_inline_free(blocks[size], size);
        }
    }
    void *node = make_node();
    heapsmith_inline_free(NULL, 24);
    heapsmith_inline_free(node, 24);
    CHECK(make_node() == node && !heapsmith_check());
#ifdef HEAPSMITH_STATISTICS
    CHECK(counter("allocations") == 9002 && counter("frees") == 9001 && counter("refills") > 0);
#endif
}
