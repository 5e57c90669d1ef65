/* Makes a generated freestanding allocator picolibc's malloc. picolibc builds posix_memalign, valloc
 * and reallocarray on these. */
#include <errno.h>
#include <stddef.h>

#include "heapsmith_alloc.h"

/* From picolibc's linker script. */
extern char __heap_start[], __heap_end[];

/* The first that a program may have, so that its other constructors can allocate. */
__attribute__((constructor(101))) static void add_memory(void)
{
    heapsmith_init(__heap_start, (size_t)(__heap_end - __heap_start));
}

static void *or_no_memory(void *block)
{
    if (!block)
        errno = ENOMEM;
    return block;
}

void *malloc(size_t size)
{
    return or_no_memory(heapsmith_malloc(size));
}

void *calloc(size_t count, size_t size)
{
    return or_no_memory(heapsmith_calloc(count, size));
}

void *realloc(void *old, size_t size)
{
    void *block = heapsmith_realloc(old, size);
    return old && size == 0 ? NULL : or_no_memory(block);
}

void *memalign(size_t alignment, size_t size)
{
    void *block = heapsmith_aligned_alloc(alignment, size);
    if (!block)
        errno = alignment && !(alignment & (alignment - 1)) ? ENOMEM : EINVAL;
    return block;
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return memalign(alignment, size);
}

size_t malloc_usable_size(void *block)
{
    return heapsmith_malloc_usable_size(block);
}

void free(void *block)
{
    heapsmith_free(block);
}

/* Parts of picolibc call these two, which would otherwise link its own heap in. */
void *__malloc_malloc(size_t size)
{
    return malloc(size);
}

void __malloc_free(void *block)
{
    free(block);
}
