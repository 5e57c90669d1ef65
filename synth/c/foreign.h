#pragma once
#include "design.h"

/* ==== Foreign pointers: passed on to the allocator that this one displaced ====================
 * In a static program there is none, unless the program defines the heapsmith_foreign functions.
 * Then the block is left alone: free does nothing, and realloc fails. A hardened
 * design trusts only those functions, since such a pointer may be a block that is long gone. */

#define OPTIONAL __attribute__((weak, visibility("default")))

OPTIONAL void heapsmith_foreign_free(void *block);
OPTIONAL void *heapsmith_foreign_realloc(void *block, size_t size);
OPTIONAL size_t heapsmith_foreign_usable_size(void *block);

#ifdef HEAPSMITH_NO_OVERRIDE
#define NEXT(name) name
#else
/* Weak, so that a static program does not link the loader for it. */
#pragma weak dlsym
#define NEXT(name) __extension__(__typeof__(&name))(dlsym ? dlsym(RTLD_NEXT, #name) : NULL)
#endif
#define DISPLACED(name) (HARDENED ? corrupted("double or invalid free") : (void)0, NEXT(name))

SLOW_PATH void foreign_free(void *block)
{
    int saved_errno = errno;
    void (*next)(void *) = heapsmith_foreign_free ? heapsmith_foreign_free : DISPLACED(free);
    if (next)
        next(block);
    errno = saved_errno;
}

static inline __attribute__((cold)) void *foreign_realloc(void *block, size_t size)
{
    void *(*next)(void *, size_t) =
        heapsmith_foreign_realloc ? heapsmith_foreign_realloc : DISPLACED(realloc);
    if (next)
        return next(block, size);
    errno = ENOMEM;
    return NULL;
}

SLOW_PATH size_t foreign_usable_bytes(void *block)
{
    size_t (*next)(void *) = heapsmith_foreign_usable_size ? heapsmith_foreign_usable_size
                                                           : DISPLACED(malloc_usable_size);
    return next ? next(block) : 0;
}
