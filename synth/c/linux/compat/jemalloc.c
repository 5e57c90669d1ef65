#include "extensions.h"

/* ==== jemalloc's extensions: blocks ===========================================================
 * A program that is linked with jemalloc mixes these with malloc and free, so they must use the same
 * heap. Only a request for one of jemalloc's arenas still goes there, since the program may have
 * given that arena memory of a special kind. */

#if REPLACES_MALLOC
enum { JEMALLOC_ZERO = 0x40, JEMALLOC_ARENA_SHIFT = 20 };

static inline bool names_arena(int flags)
{
    return (unsigned)flags >> JEMALLOC_ARENA_SHIFT;
}

#define IS_FOR_JEMALLOC(name, block) (is_displaced_block(block) && NEXT(name))

REPLACEABLE size_t nallocx(size_t size, int flags)
{
    if (UNLIKELY(names_arena(flags)) && NEXT(nallocx))
        return NEXT(nallocx)(size, flags);
    return least_usable_bytes(size, alignment_in(flags));
}

REPLACEABLE void *mallocx(size_t size, int flags)
{
    if (UNLIKELY(names_arena(flags)) && NEXT(mallocx)) {
        host_has_blocks = true;
        return NEXT(mallocx)(size, flags);
    }
    bool is_plain = alignment_in(flags) <= CLASS_STEP, is_zeroed = flags & JEMALLOC_ZERO;
    size = larger(size, least_usable_bytes(size, alignment_in(flags)));
    void *block = !is_plain   ? heapsmith_memalign(alignment_in(flags), size)
                  : is_zeroed ? heapsmith_calloc(1, size)
                              : heapsmith_malloc(size);
    /* A later rallocx zeroes only what lies past the usable size. */
    size_t zeroed_bytes = is_plain ? size : 0;
    if (block && is_zeroed)
        memset((char *)block + zeroed_bytes, 0, heapsmith_malloc_usable_size(block) - zeroed_bytes);
    return block;
}

REPLACEABLE size_t sallocx(const void *block, int flags)
{
    if (IS_FOR_JEMALLOC(sallocx, block))
        return NEXT(sallocx)(block, flags);
    return size_of_any(block);
}

REPLACEABLE void dallocx(void *block, int flags)
{
    if (IS_FOR_JEMALLOC(dallocx, block))
        NEXT(dallocx)(block, flags);
    else
        free_any(block);
}

REPLACEABLE void sdallocx(void *block, size_t size, int flags)
{
    if (IS_FOR_JEMALLOC(sdallocx, block))
        NEXT(sdallocx)(block, size, flags);
    else
        free_any(block);
}

/* NULL if the bytes have to be copied. A direct block may move, but only by whole pages. */
static inline void *resize_keeping_alignment(void *block, size_t usable, size_t size,
                                             size_t alignment)
{
    if (is_close_fit(block, usable, size))
        return block;
    return is_in_heap(block) || alignment <= page_bytes() ? resize_without_copying(block, size)
                                                          : NULL;
}

REPLACEABLE void *rallocx(void *block, size_t size, int flags)
{
    if (IS_FOR_JEMALLOC(rallocx, block))
        return NEXT(rallocx)(block, size, flags);
    size_t old_bytes = size_of_any(block);
    size_t bytes = larger(size, least_usable_bytes(size, alignment_in(flags)));
    void *resized = NULL;
    if (!names_arena(flags) && alignment_in(flags) <= CLASS_STEP)
        resized = heapsmith_realloc(block, bytes);
    else if (!names_arena(flags) && is_ours(block) && (uintptr_t)block % alignment_in(flags) == 0)
        resized = resize_keeping_alignment(block, old_bytes, bytes, alignment_in(flags));
    if (resized) {
        size_t new_bytes = flags & JEMALLOC_ZERO ? size_of_any(resized) : 0;
        if (new_bytes > old_bytes)
            memset((char *)resized + old_bytes, 0, new_bytes - old_bytes);
        return resized;
    }
    void *moved = mallocx(size, flags);
    if (moved) {
        memcpy(moved, block, smaller(old_bytes, sallocx(moved, flags)));
        free_any(block);
    }
    return moved;
}

/* It may decline to resize, and does. Callers then move the block. */
REPLACEABLE size_t xallocx(void *block, size_t size, size_t extra, int flags)
{
    if (IS_FOR_JEMALLOC(xallocx, block))
        return NEXT(xallocx)(block, size, extra, flags);
    return size_of_any(block);
}
#endif
