/* TLSF's functions, doing nothing, to time the replay loop alone. */
#include <stddef.h>

size_t init_memory_pool(size_t bytes, void *pool)
{
    return (void)pool, bytes;
}

void *malloc_ex(size_t size, void *pool)
{
    return (void)size, pool;
}

void *calloc_ex(size_t count, size_t size, void *pool)
{
    return (void)count, (void)size, pool;
}

void *realloc_ex(void *block, size_t size, void *pool)
{
    return (void)size, (void)pool, block;
}

void free_ex(void *block, void *pool)
{
    (void)block, (void)pool;
}
