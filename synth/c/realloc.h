#pragma once
#include "routing.h"

/* ==== Realloc: in place where the block's layer allows it ===================================== */

/* Returns NULL if the bytes have to be copied. */
static inline void *resize_without_copying(void *block, size_t size)
{
    if (is_direct(block))
        return size >= DIRECT_BYTES / 2 && size <= PTRDIFF_MAX ? direct_resize(block, size) : NULL;
    if (granule_of(block)->size_class || !belongs_in_heap(size, ALIGNMENT))
        return NULL;
    struct arena *arena = arena_of(block);
    arena_lock(arena);
    bool resized = heap_resize(&arena->heap, block, size);
    unlock_after_growth(arena, 0);
    return resized ? block : NULL;
}

/* `size_class` is for the block if it has to move. */
SLOW_PATH void *reallocate_slowly(void *block, size_t size, size_t usable, size_t size_class)
{
    /* A block that grows in small steps gets room for the next few. */
    size_t roomy = usable + usable / 16 * REALLOC_ROOM_SIXTEENTHS;
    if (size > usable && size < roomy && size > LARGEST_SMALL && belongs_in_heap(size, ALIGNMENT))
        size = round_up(roomy, ALIGNMENT);
    void *resized = resize_without_copying(block, size);
    if (resized)
        return resized;
    void *moved = allocate_in(size_class, size, ALIGNMENT, false);
    if (moved) {
        COUNT(bytes_copied, smaller(size, usable));
        memcpy(moved, block, smaller(size, usable));
        deallocate(block);
    }
    return moved;
}

FAST_PATH void *reallocate(void *block, size_t size)
{
    if (!block)
        return allocate(size, false);
    if (UNLIKELY(size == 0)) {
        deallocate(block);
        return NULL;
    }
    if (UNLIKELY(!is_in_heap(block)) && !is_direct(block))
        return foreign_realloc(block, size);
    size_t usable = usable_bytes(block);
    if (is_close_fit(block, usable, size))
        return block;
    /* Larger blocks go to the heap, where the next realloc can be in place. */
    size_t size_class = size <= LARGEST_SMALL ? class_in_context(class_for(size)) : 0;
    return reallocate_slowly(block, size, usable, size_class);
}
