#pragma once
#include "replay/variables.h"

/* ==== What a design for Linux adds to those variables ========================================= */

enum { HAS_HOT_GROUPS = true };

#define HAS_STREAMS

/* clang-format off */
#define EACH_VARIABLE(X) \
    X(RETAINED_BYTES) X(HUGE_BELOW_BYTES) X(HUGE_FROM_BYTES) \
    X(POPULATED_BYTES) X(REALLOC_ROOM_SIXTEENTHS) X(HUGE_PAGES) X(DECAY_MS) X(HAS_SWEEPER) \
    X(LAST_CLASS_WITH_BLOCKS) X(HUGE_AFTER_BYTES) X(DENSE_SIZES) X(SPARSE_SIZES) X(BUDGET_LEARNS) \
    X(FIRST_TWIN) X(TWIN_COUNT)
/* clang-format on */

EACH_VARIABLE(DECLARE_VARIABLE)
static uint8_t class_by_steps_in[STREAM_COUNT][MOST_MIXED_STEPS];

static inline void read_design(void)
{
    read_common_design();
    EACH_VARIABLE(READ_VARIABLE)

    char *list = setting("class_by_steps_in");
    for (size_t cell = 0; *list; cell++)
        class_by_steps_in[cell / MOST_MIXED_STEPS][cell % MOST_MIXED_STEPS] =
            (uint8_t)next_number(&list);
}

/* As with glibc, this stays false once a second thread has started. */
static bool has_had_threads;
#undef HAS_ONE_THREAD
#define HAS_ONE_THREAD (!has_had_threads)

/* It plays each of the trace's threads in turn, by pointing these at that thread's own. */
#define list_heads (*current_heads)
#define list_rooms (*current_rooms)
#define cache (*current_cache)
