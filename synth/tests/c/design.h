/* Stands in for the generated tables, so that each block compiles and is tested alone. */
#pragma once
#include "base.h"

enum {
    CLASS_COUNT = 4,
    LAST_CLASS_WITH_BLOCKS = 3,
    FIRST_TWIN = 0,
    TWIN_COUNT = 0,
    LARGEST_IN_TABLE = 48,
    FIRST_CLASS_PAST_TABLE = 3,
    LAST_CLASS_BY_SIZE = 3,
    PAGE_CLASS_COUNT = 1,
    LARGEST_SMALL = 1024,
    DIRECT_BYTES = 16 << 20,
    RETAINED_BYTES = 1 << 20,
    SCAVENGE_BYTES = 64 << 10,
    DECAY_MS = 500,
    HAS_SWEEPER = true,
    ARENA_COUNT = 2,
    HUGE_PAGES = false,
    BUDGET_LEARNS = true,
    DENSE_SIZES = 0x3,
    SPARSE_SIZES = 0x100,
    HUGE_AFTER_BYTES = 3 << 20,
    HUGE_BELOW_BYTES = 8 << 20,
    HUGE_FROM_BYTES = 64 << 20,
    POPULATED_BYTES = 64 << 10,
    REALLOC_ROOM_SIXTEENTHS = 1,
    NEWEST_SPAN_FIRST = false,
    CLASS_STEP = 16,
    HARDENED = false,
    HAS_HOT_GROUPS = false,
};

static const struct size_class size_classes[CLASS_COUNT] = {
    {0},
    {1, 16, 1, 256, 64, false, 0},
    {17, 48, 1, 4, 8, false, 0},
    {9001, 10000, 10, 40, 1, false, 0},
};

static const uint8_t class_by_step[LARGEST_IN_TABLE / ALIGNMENT + 1] = {1, 1, 2, 2};
