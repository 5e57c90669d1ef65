/* TLSF 2.4.6 under the names of the freestanding interface. It has no aligned call, so those are
 * served unaligned, which flatters it. */
#include <stddef.h>

size_t init_memory_pool(size_t bytes, void *pool);
void *malloc_ex(size_t size, void *pool);
void *calloc_ex(size_t count, size_t size, void *pool);
void *realloc_ex(void *block, size_t size, void *pool);
void free_ex(void *block, void *pool);

static void *pool;

int heapsmith_init(void *base, size_t bytes)
{
    /* It would adopt a pool that bears its signature. */
    *(int *)base = 0;
    return init_memory_pool(bytes, pool = base) == (size_t)-1 ? -1 : 0;
}

void *heapsmith_malloc(size_t size)
{
    return malloc_ex(size, pool);
}

void *heapsmith_calloc(size_t count, size_t size)
{
    return calloc_ex(count, size, pool);
}

void *heapsmith_aligned_alloc(size_t alignment, size_t size)
{
    (void)alignment;
    return malloc_ex(size, pool);
}

void *heapsmith_realloc(void *block, size_t size)
{
    return realloc_ex(block, size, pool);
}

void heapsmith_free(void *block)
{
    free_ex(block, pool);
}
