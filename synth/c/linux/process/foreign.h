#pragma once
#include "design.h"
#include "host.h"

/* ==== Foreign pointers: passed on to the host =================================================
 * A static program has none, unless it defines the heapsmith_foreign functions. Then the block is
 * left alone: free does nothing, and realloc fails. */

/* Set once the host's extensions may have made a block. */
static _Atomic bool host_has_blocks;

/* To a hardened design, an unexpected pointer may be a block that is long gone. */
static inline void expect_foreign_block(void)
{
    if (!passes_calls_on() && HARDENED && !host_has_blocks)
        corrupted("double or invalid free");
}

#define FOR_FOREIGN(own, name) \
    (own && !passes_calls_on() ? own : (expect_foreign_block(), host.name))

SLOW_PATH void foreign_free(void *block)
{
    int saved_errno = errno;
    void (*next)(void *) = FOR_FOREIGN(heapsmith_foreign_free, free);
    if (next)
        next(block);
    errno = saved_errno;
}

RARE_PATH void *foreign_realloc(void *block, size_t size)
{
    void *(*next)(void *, size_t) = FOR_FOREIGN(heapsmith_foreign_realloc, realloc);
    if (next)
        return next(block, size);
    errno = ENOMEM;
    return NULL;
}

SLOW_PATH size_t foreign_usable_bytes(void *block)
{
    size_t (*next)(void *) = FOR_FOREIGN(heapsmith_foreign_usable_size, malloc_usable_size);
    return next ? next(block) : 0;
}
