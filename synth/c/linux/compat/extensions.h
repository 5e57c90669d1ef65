#pragma once
#include "realloc.h"

#include "heapsmith_alloc.h"

/* ==== What the extensions of other allocators share ===========================================
 * They never allocate through `malloc`, since a program's own malloc may be built on them. */

#if REPLACES_MALLOC
static inline size_t alignment_in(int flags)
{
    return (size_t)1 << (flags & 0x3f);
}

static inline bool is_ours(const void *block)
{
    return LIKELY(is_in_heap(block)) || is_direct(block);
}

/* Whether it may be a block of the allocator whose extension was called. */
static inline bool is_displaced_block(const void *block)
{
    return !is_ours(block) && (host_has_blocks || !passes_calls_on());
}

/* Some libraries use these extensions wherever they exist, even if another malloc comes first. */
static inline void free_any(void *block)
{
    if (is_ours(block))
        heapsmith_free(block);
    else
        free(block);
}

static inline size_t size_of_any(const void *block)
{
    void *same = (void *)(uintptr_t)block;
    return is_ours(block) ? heapsmith_malloc_usable_size(same) : malloc_usable_size(same);
}

/* For a block of at least this size, whichever route it takes. 0 if there can be none. */
SLOW_PATH size_t least_usable_bytes(size_t size, size_t alignment)
{
    if (size > PTRDIFF_MAX)
        return 0;
    if (passes_calls_on() || !is_first_malloc)
        return size;
    size_t size_class =
        alignment <= CLASS_STEP ? class_for(size) : class_for_aligned(size, alignment);
    if (size_class)
        return size_classes[size_class].bytes;
    size_t mapped = direct_mapping_bytes(size) - direct_overhead();
    return size < HEAP_LIMIT ? smaller(chunk_bytes_for(size) - TAG_BYTES, mapped) : mapped;
}
#endif
