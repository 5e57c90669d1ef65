/* A sanitizer knows every block, by whichever name it was asked for. */
#define _GNU_SOURCE
#define HEAPSMITH_INLINE
#include "check.h"
#include "heapsmith_alloc.h"

#include <string.h>

size_t __sanitizer_get_allocated_size(const volatile void *block);

int main(void)
{
    for (size_t size = 1; size < 300; size++) {
        void *blocks[] = {malloc(size),
                          strndup("", 0),
                          heapsmith_inline_malloc(size),
                          heapsmith_calloc(size, 1),
                          heapsmith_realloc(heapsmith_malloc(1), size),
                          heapsmith_aligned_alloc(64, size)};
        for (int index = 0; index < 6; index++) {
            CHECK(__sanitizer_get_allocated_size(blocks[index]) == (index == 1 ? 1 : size));
            (size % 2 ? free : heapsmith_free)(blocks[index]);
        }
    }
}
