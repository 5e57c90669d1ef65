/* Puts the image on the allocator that heapsmith generated for it. */
#include "heapsmith_alloc.h"
#include "machine.h"

void add_memory(void *base, size_t bytes)
{
    heapsmith_add_memory(base, bytes);
}

void *malloc(size_t size)
{
    return heapsmith_malloc(size);
}

void free(void *object)
{
    heapsmith_free(object);
}

void *realloc(void *old, size_t size)
{
    return heapsmith_realloc(old, size);
}
