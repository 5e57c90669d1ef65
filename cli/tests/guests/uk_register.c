/* In a file of its own, as in Unikraft, so that the linker can divert calls to it. */
#include <uk/alloc_impl.h>

int errno;
struct uk_alloc *default_allocator;

int uk_alloc_register(struct uk_alloc *allocator)
{
    if (!default_allocator)
        default_allocator = allocator;
    return 0;
}
