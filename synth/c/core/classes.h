#pragma once
#include "design.h"

/* ==== Size classes ============================================================================ */

/* 0 if the size has none. */
FAST_PATH size_t class_for(size_t size)
{
    if (LIKELY(size <= LARGEST_IN_TABLE))
        return class_by_step[(size + CLASS_STEP - 1) / CLASS_STEP];
    for (size_t size_class = FIRST_CLASS_PAST_TABLE; size_class <= LAST_CLASS_BY_SIZE; size_class++)
        if (size <= size_classes[size_class].bytes)
            return size >= size_classes[size_class].from ? size_class : 0;
    return 0;
}

#ifndef HAS_GROUPS
FAST_PATH size_t class_in_context(size_t size_class)
{
    return size_class;
}
#endif

/* Spans start on a granule, so a class whose size is a multiple of the alignment will do. */
static inline size_t class_for_aligned(size_t size, size_t alignment)
{
    if (alignment > GRANULE_BYTES || size >= HEAP_LIMIT)
        return 0;
    size_t size_class = class_for(round_up(size ? size : 1, alignment));
    return size_classes[size_class].bytes & (alignment - 1) ? 0 : size_class;
}

/* Even a design with 8-byte steps aligns a block to 16 if its size is a multiple of 16. */
FAST_PATH bool can_hold(const void *block, size_t usable, size_t size)
{
    return size <= usable && ((int)CLASS_STEP == (int)ALIGNMENT || size % ALIGNMENT ||
                              (uintptr_t)block % ALIGNMENT == 0);
}

enum { TOLERATED_WASTE_SHARE = 4 };

/* Whether realloc can leave a block as it is: it fits, and wastes less than about a quarter. */
FAST_PATH bool is_close_fit(const void *block, size_t usable, size_t size)
{
    return can_hold(block, usable, size) &&
           usable - size < ALIGNMENT + usable / TOLERATED_WASTE_SHARE;
}
