#pragma once
#include "cache.h"
#include "classes.h"
#include "direct.h"
#include "foreign.h"
#include "live.h"

/* ==== Routing: which layer serves a request ===================================================
 * Each fast path has one exit, to a slow path that handles everything else. */

/* Leaves known zeroes alone, so that their pages need not become resident. */
static inline void clear_except(char *block, size_t size, struct range zeroes)
{
    uintptr_t start = (uintptr_t)block;
    size_t head = smaller(larger(zeroes.start, start) - start, size);
    size_t tail = smaller(larger(zeroes.end, start + head) - start, size);
    memset(block, 0, head);
    memset(block + tail, 0, size - tail);
}

static inline void *try_allocate(size_t size, size_t size_class, size_t alignment, bool zeroed)
{
    struct range zeroes = {0, 0};
    void *block;
    if (size_class) {
        block = cache_refill((unsigned)size_class);
    } else if (belongs_in_heap(size, alignment)) {
        struct arena *arena = lock_own_arena();
        block = heap_allocate(&arena->heap, size, alignment, zeroed ? &zeroes : NULL);
        unlock_after_growth(arena, 0);
    } else {
        return size <= PTRDIFF_MAX ? direct_allocate(size, alignment) : NULL;
    }
    if (block && zeroed)
        clear_except(block, size, zeroes);
    return block;
}

SLOW_PATH void trim(void)
{
    cache_flush_all();
    arenas_trim();
}

/* `size_class` is 0, or one whose list is empty. */
SLOW_PATH void *allocate_slowly(size_t size, size_t size_class, size_t alignment, bool zeroed)
{
    for (bool last_attempt = false;; last_attempt = true) {
        void *block = try_allocate(size, size_class, alignment, zeroed);
        if (LIKELY(block))
            return handed_out(block);
        if (last_attempt)
            break;
        trim();
    }
    errno = ENOMEM;
    return NULL;
}

/* A table look-up and a pop: no lock, no atomic, no header. */
FAST_PATH void *allocate_in(size_t size_class, size_t size, size_t alignment, bool zeroed)
{
    if (UNLIKELY(!list_heads[size_class]))
        return allocate_slowly(size, size_class, alignment, zeroed);
    void *block = handed_out(cache_pop(size_class));
    return zeroed ? memset(block, 0, size) : block;
}

FAST_PATH void *allocate(size_t size, bool zeroed)
{
    return allocate_in(class_in_context(class_for(size)), size, ALIGNMENT, zeroed);
}

static inline void *allocate_overaligned(size_t size, size_t alignment)
{
    return allocate_in(class_for_aligned(size, alignment), size, alignment, false);
}

FAST_PATH void *allocate_aligned(size_t size, size_t alignment)
{
    return alignment <= CLASS_STEP ? allocate(size, false) : allocate_overaligned(size, alignment);
}

SLOW_PATH void free_slowly(void *block)
{
    if (!is_in_heap(block)) {
        if (is_direct(block))
            direct_free(block);
        else if (block)
            foreign_free(block);
    } else if (granule_of(block)->size_class) {
        cache_overflow(granule_of(block)->size_class, block);
    } else {
        struct arena *arena = arena_of(block);
        arena_lock(arena);
        heap_free(&arena->heap, block);
        arena_unlock(arena);
    }
}

/* A bit test, a map look-up and a push, whichever thread the block came from. */
FAST_PATH void deallocate(void *block)
{
    COUNT(frees, block != NULL);
    if (LIKELY(is_in_heap(block))) {
        taken_back(block);
        size_t size_class = granule_of(block)->size_class;
        if (LIKELY(list_rooms[size_class])) {
            cache_push(size_class, block);
            return;
        }
    }
    free_slowly(block);
}

FAST_PATH size_t usable_bytes(void *block)
{
    if (UNLIKELY(!is_in_heap(block)))
        return is_direct(block) ? direct_usable_bytes(block)
               : block          ? foreign_usable_bytes(block)
                                : 0;
    must_be_live(block);
    size_t size_class = granule_of(block)->size_class;
    return size_class ? size_classes[size_class].bytes : chunk_usable_bytes(block);
}
