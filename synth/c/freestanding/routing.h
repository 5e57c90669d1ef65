#pragma once
#include "cache.h"
#include "core/classes.h"
#include "core/live.h"

/* ==== Routing: which layer serves a request ===================================================
 * Each fast path has one exit, to a slow path that handles everything else. */

/* An object for whose span there is no room goes to the heap alone. A hot class may have no blocks,
 * and then only chooses the heap. */
static inline void *allocate_from(struct heap *heap, size_t size, size_t size_class,
                                  size_t alignment)
{
    void *block = size_classes[size_class].bytes ? cache_refill(heap, size_class) : NULL;
    return block ? block : heap_allocate(heap, size, alignment);
}

/* `size_class` is 0, or one whose list is empty. When its kind of memory is short it gets the other,
 * and then the caches give up what they hold. */
SLOW_PATH void *allocate_slowly(size_t size, size_t size_class, size_t alignment)
{
    if (UNLIKELY(size >= HEAP_LIMIT || alignment > HEAP_LIMIT + PAGE_BYTES - 2 * ALIGNMENT - size))
        return NULL;
    cache_scavenge();
    bool is_hot = size_classes[size_class].is_hot;
    void *block = allocate_from(heap_in(is_hot), size, size_class, alignment);
    if (HAS_HOT_GROUPS && !block)
        block = allocate_from(heap_in(!is_hot), size, size_class, alignment);
    if (UNLIKELY(!block) && HAS_CACHES) {
        cache_flush_all(false);
        for (struct heap *heap = heaps; heap < heaps + HEAP_COUNT && !block; heap++)
            block = heap_allocate(heap, size, alignment);
    }
    return handed_out(block);
}

/* A table look-up and a pop: no header. */
FAST_PATH void *allocate_in(size_t size_class, size_t size, size_t alignment)
{
    if (UNLIKELY(!cache.first[size_class]))
        return allocate_slowly(size, size_class, alignment);
    return handed_out(cache_pop(size_class));
}

/* In the heap, the next chunk's tag would keep a block of whole pages from having a page-aligned
 * neighbour. So a few pages come from spans, where they lie end to end. */
static inline void *allocate_aligned(size_t size, size_t alignment)
{
    size_t size_class = class_for_aligned(size, larger(alignment, CLASS_STEP));
    if (alignment <= CLASS_STEP)
        size_class = class_in_context(size_class);
    size_t pages = (size + TAG_BYTES - 1) / PAGE_BYTES;
    bool fills_pages = pages - 1 < PAGE_CLASS_COUNT && size <= pages * PAGE_BYTES;
    if (fills_pages && alignment > GRANULE_BYTES && alignment <= PAGE_BYTES)
        size_class = LAST_CLASS_BY_SIZE + pages;
    return allocate_in(size_class, size, larger(alignment, ALIGNMENT));
}

SLOW_PATH void free_slowly(void *block, size_t size_class)
{
    if (size_class)
        cache_overflow(size_class, block);
    else
        heap_free(heap_of(block), block);
}

/* A range check, a map look-up and a push. NULL, like any pointer that is not ours, is ignored. */
FAST_PATH void deallocate(void *block)
{
    struct region *region = region_of(block);
    if (UNLIKELY(!region)) {
        if (HARDENED && block)
            corrupted("double or invalid free");
        return;
    }
    COUNT(frees, 1);
    taken_back(block);
    size_t size_class = granule_in(region, block)->size_class;
    if (LIKELY(cache.room[size_class]))
        cache_push(size_class, block);
    else
        free_slowly(block, size_class);
}

/* 0 for a pointer that is not ours. */
static inline size_t usable_bytes(void *block)
{
    struct region *region = region_of(block);
    if (UNLIKELY(!region))
        return 0;
    must_be_live(block);
    size_t size_class = granule_in(region, block)->size_class;
    return size_class ? size_classes[size_class].bytes : chunk_usable_bytes(block);
}

static inline void *reallocate(void *block, size_t size)
{
    size_t usable = usable_bytes(block);
    if (UNLIKELY(!usable || size >= HEAP_LIMIT))
        return NULL;
    if (is_close_fit(block, usable, size) ||
        (!granule_of(block)->size_class && heap_resize(heap_of(block), block, size)))
        return block;
    /* Larger blocks go to the heap, where the next realloc can be in place. */
    size_t size_class = class_in_context(size <= LARGEST_SMALL ? class_for(size) : 0);
    void *moved = allocate_in(size_class, size, ALIGNMENT);
    if (UNLIKELY(!moved))
        return can_hold(block, usable, size) ? block : NULL;
    COUNT(bytes_copied, smaller(size, usable));
    memcpy(moved, block, smaller(size, usable));
    deallocate(block);
    return moved;
}
