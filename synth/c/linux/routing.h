#pragma once
#include "threads/cache.h"
#include "core/classes.h"
#include "process/foreign.h"
#include "core/live.h"
#ifdef ON_ELF_LOADER
#include "loader/shortage.h"
#endif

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
        struct arena *arena = cache_lock_arena((struct wish){0, size, alignment});
        block = arena_take_large(arena, size, alignment, zeroed ? &zeroes : NULL);
        unlock_after_growth(arena, 0);
    } else {
        prepare_process();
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

/* Tries every arena. A class that needs a new span gets the smallest that holds one block. */
static inline void *allocate_in_any_arena(size_t size, unsigned size_class, size_t alignment)
{
    size_t granules =
        round_up(size_classes[size_class].bytes + SPAN_OVERHEAD, GRANULE_BYTES) / GRANULE_BYTES;
    void *block = NULL;
    for (struct arena *arena = arenas; arena < END_OF_ARENAS && !block; arena++) {
        struct span_pool *pool = &arena->pools[size_class];
        lock(&arena->lock);
        if (arena->heap.segments && !size_class)
            block = arena_take_large(arena, size, alignment, NULL);
        else if (arena->heap.segments && (restock_pool(arena->pools, size_class) ||
                                          span_create_of(&arena->heap, pool, size_class, granules)))
            block = arena_take_small(arena, size_class, 0).first;
        arena_unlock(arena);
    }
    return block;
}

/* The system has refused memory. Other routes may have some, and then all that is spare goes back. */
RARE_PATH void *allocate_in_need(size_t size, size_t size_class, size_t alignment, bool zeroed)
{
    void *block = NULL;
    for (int attempt = 0; attempt < 2 && !block && size <= PTRDIFF_MAX; attempt++) {
        if (attempt) {
            trim();
            block = try_allocate(size, size_class, alignment, zeroed);
        }
        if (!block && fits_below(HEAP_LIMIT, size, alignment) &&
            (block = allocate_in_any_arena(size, (unsigned)size_class, alignment)) && zeroed)
            memset(block, 0, size);
    }
    if (!block && !size_class && belongs_in_heap(size, alignment))
        block = direct_allocate(size, alignment);
    if (!block)
        errno = ENOMEM;
    return block;
}

/* Ends each slow allocation. */
static inline void keep_house(void)
{
#ifdef ON_ELF_LOADER
    heed_shortage();
#endif
    cache_keep_house();
}

/* `size_class` is 0, or one whose list is empty. */
SLOW_PATH void *allocate_slowly(size_t size, size_t size_class, size_t alignment, bool zeroed)
{
    if (UNLIKELY(cache.state != CACHE_OPEN) && passes_calls_on())
        return host_allocate(size, alignment, zeroed);
    void *block = try_allocate(size, size_class, alignment, zeroed);
    if (UNLIKELY(!block))
        return handed_out(allocate_in_need(size, size_class, alignment, zeroed));
    keep_house();
    return handed_out(block);
}

FAST_PATH void *cleared_if(bool zeroed, void *block, size_t size)
{
    return zeroed ? memset(block, 0, size) : block;
}

#ifdef HAS_STREAMS
/* For a class that has a stream, when neither its list nor the present hole has a block. */
SLOW_PATH void *allocate_in_next_hole(size_t size, size_t size_class, bool zeroed)
{
    size_t bytes = size_classes[size_class].bytes;
    struct cursor *cursor = &cache.cursors[size_classes[size_class].stream - 1];
    bool is_same_span = cache_change_hole(size_class);
    if (!is_same_span && !cache_change_span(size_class))
        return allocate_slowly(size, size_class, ALIGNMENT, zeroed);
    void *block = handed_out(cursor_cut(cursor, bytes));
    if (!is_same_span)
        keep_house();
    return cleared_if(zeroed, block, size);
}
#endif

/* A table look-up and a pop: no lock, no atomic, no header. */
FAST_PATH void *allocate_in(size_t size_class, size_t size, size_t alignment, bool zeroed)
{
#ifdef HAS_STREAMS
    const struct size_class *design = &size_classes[size_class];
    if (!list_heads[size_class] && LIKELY(design->stream)) {
        struct cursor *cursor = &cache.cursors[STREAM_COUNT == 1 ? 0 : design->stream - 1];
        if (UNLIKELY(!cursor_has_room(cursor, design->bytes)))
            return allocate_in_next_hole(size, size_class, zeroed);
        return cleared_if(zeroed, handed_out(cursor_cut(cursor, design->bytes)), size);
    }
#endif
    if (UNLIKELY(!list_heads[size_class]))
        return allocate_slowly(size, size_class, alignment, zeroed);
    return cleared_if(zeroed, handed_out(cache_pop(size_class)), size);
}

FAST_PATH void *allocate(size_t size, bool zeroed)
{
    return allocate_in(class_in_context(class_for(size)), size, ALIGNMENT, zeroed);
}

static inline void *allocate_overaligned(size_t size, size_t alignment)
{
    size_t size_class = class_for_aligned(size, alignment);
#ifdef HAS_STREAMS
    /* A block from a mixed span may start at any step. */
    if (size_classes[size_class].stream && alignment > ALIGNMENT)
        size_class = 0;
#endif
    return allocate_in(size_class, size, alignment, false);
}

FAST_PATH void *allocate_aligned(size_t size, size_t alignment)
{
    return alignment <= CLASS_STEP ? allocate(size, false) : allocate_overaligned(size, alignment);
}

SLOW_PATH void free_outside_heap(void *block)
{
    if (!is_direct(block)) {
        foreign_free(block);
        return;
    }
    /* The next block of this size comes from the heap. Count these bytes as released, so that the
     * budget learns to keep them the first time that they are needed. */
    size_t bytes = direct_free(block);
    if (bytes > budget.released_bytes)
        budget.released_bytes = bytes;
}

/* For a block that has a granule; 0 unless it is in a span. */
FAST_PATH size_t class_in_map(const void *block)
{
    size_t size_class = class_of_granule(block);
#ifdef HAS_STREAMS
    if (is_stream(size_class))
        return class_of_mixed(block);
#endif
    return size_class;
}

SLOW_PATH void free_slowly(void *block)
{
    if (has_granule(block) && class_of_granule(block))
        cache_overflow((unsigned)class_in_map(block), block);
    else if (is_in_heap(block))
        /* Without a sweeper, what this free leaves might stay for good. */
        return_large(block, cache.tenant.home, !has_sweeper());
    else if (block)
        free_outside_heap(block);
}

/* Two look-ups and a push, whichever thread the block came from. */
FAST_PATH void deallocate(void *block)
{
    COUNT(frees, block != NULL);
    if (LIKELY(has_granule(block))) {
        taken_back(block);
        size_t size_class = class_in_map(block);
        if (LIKELY(list_rooms[size_class])) {
            cache_push(size_class, block);
            return;
        }
    }
    free_slowly(block);
}

/* 0 unless the block is in a span. */
FAST_PATH size_t class_of(const void *block)
{
    if (UNLIKELY(!has_granule(block)))
        return 0;
    must_be_live(block);
    return class_in_map(block);
}

SLOW_PATH size_t usable_bytes_outside_heap(void *block)
{
    return is_direct(block) ? direct_usable_bytes(block) : block ? foreign_usable_bytes(block) : 0;
}

FAST_PATH size_t usable_bytes(void *block)
{
    size_t size_class = class_of(block);
    if (LIKELY(size_class))
        return size_classes[size_class].bytes;
    return is_in_heap(block) ? chunk_usable_bytes(block) : usable_bytes_outside_heap(block);
}
