#pragma once
#include "routing.h"

/* ==== Realloc: in place where the block's layer allows it ===================================== */

/* Returns NULL if the bytes have to be copied. */
static inline void *resize_without_copying(void *block, size_t size)
{
    if (!is_in_heap(block))
        return size >= DIRECT_BYTES / 2 && size <= PTRDIFF_MAX ? direct_resize(block, size) : NULL;
    if (class_of_granule(block) || !belongs_in_heap(size, ALIGNMENT))
        return NULL;
    struct arena *arena = lock_arena_of(block);
    if (!arena)
        return NULL;
    size_t old_bytes = chunk_of(block)->bytes;
    bool resized = heap_resize(&arena->heap, block, size);
    arena->large_bytes += chunk_of(block)->bytes - old_bytes;
    if (chunk_of(block)->bytes < old_bytes)
        unlock_after_frees(arena, &(struct payment){old_bytes, false, false});
    else
        unlock_after_growth(arena, 0);
    return resized ? block : NULL;
}

/* There is no memory for a copy. A shrinking block can stay as it is. A growing one may now fit in
 * place, since the failed allocation has emptied the caches. */
RARE_PATH void *reallocate_in_need(void *block, size_t size, size_t usable)
{
    return can_hold(block, usable, size) ? block : resize_without_copying(block, size);
}

/* `size_class` is for the block if it has to move. */
SLOW_PATH void *reallocate_slowly(void *block, size_t size, size_t usable, size_t size_class)
{
    /* A block that grows in small steps gets room for the next few. */
    size_t roomy = usable + usable / 16 * REALLOC_ROOM_SIXTEENTHS;
#ifdef ON_ELF_LOADER
    bool is_dear_to_move = true;
#else
    bool is_dear_to_move = belongs_in_heap(size, ALIGNMENT);
#endif
    if (size > usable && size < roomy && size > LARGEST_SMALL && is_dear_to_move)
        size = round_up(roomy, ALIGNMENT);
    void *resized = resize_without_copying(block, size);
#ifdef ON_ELF_LOADER
    heed_shortage();
#endif
    if (resized)
        return resized;
    void *moved = allocate_in(size_class, size, ALIGNMENT, false);
    if (UNLIKELY(!moved))
        return reallocate_in_need(block, size, usable);
#ifdef ON_ELF_LOADER
    move_contents(moved, block, smaller(size, usable));
#else
    copy_contents(moved, block, smaller(size, usable));
#endif
    deallocate(block);
    return moved;
}

FAST_PATH void *reallocate_own(void *block, size_t size, size_t usable)
{
    if (is_close_fit(block, usable, size))
        return block;
    /* Larger blocks go to the heap, where the next realloc can be in place. */
    size_t size_class = size <= LARGEST_SMALL ? class_in_context(class_for(size)) : 0;
    return reallocate_slowly(block, size, usable, size_class);
}

SLOW_PATH void *reallocate_outside_heap(void *block, size_t size)
{
    return is_direct(block) ? reallocate_own(block, size, direct_usable_bytes(block))
                            : foreign_realloc(block, size);
}

FAST_PATH void *reallocate(void *block, size_t size)
{
    if (!block)
        return allocate(size, false);
    if (UNLIKELY(size == 0)) {
        deallocate(block);
        return NULL;
    }
    size_t size_class = class_of(block);
    if (UNLIKELY(!size_class && !is_in_heap(block)))
        return reallocate_outside_heap(block, size);
    if (!size_class)
        return reallocate_own(block, size, chunk_usable_bytes(block));
    /* A group's class may serve a wide range of sizes, as room for blocks that will grow. */
    const struct size_class *design = &size_classes[size_class];
    if (size >= design->from && can_hold(block, design->bytes, size))
        return block;
    return reallocate_own(block, size, design->bytes);
}
