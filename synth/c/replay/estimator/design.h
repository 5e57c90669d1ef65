#pragma once
#include "base.h"
#include "replay/input.h"

/* ==== The design, as variables ================================================================
 * The estimator is the allocator's own code, compiled once and given each design as settings.
 * What no search varies is defined on the compiler's command line. */

enum { CLASS_COUNT = 256, LARGEST_SMALL = 1024, MOST_STEPS = 8192 / CLASS_STEP + 1 };
enum { HAS_HOT_GROUPS = true };

#define HAS_STREAMS

/* clang-format off */
#define EACH_VARIABLE(X) \
    X(LARGEST_IN_TABLE) X(FIRST_CLASS_PAST_TABLE) X(LAST_CLASS_BY_SIZE) X(SCAVENGE_BYTES) \
    X(NEWEST_SPAN_FIRST) X(RETAINED_BYTES) X(HUGE_BELOW_BYTES) X(HUGE_FROM_BYTES) \
    X(POPULATED_BYTES) X(REALLOC_ROOM_SIXTEENTHS) X(HUGE_PAGES) X(DECAY_MS) X(HAS_SWEEPER) \
    X(LAST_CLASS_WITH_BLOCKS) X(HUGE_AFTER_BYTES) X(DENSE_SIZES) X(SPARSE_SIZES) X(BUDGET_LEARNS) \
    X(FIRST_TWIN) X(TWIN_COUNT)
#define EACH_COLUMN(X) \
    X(from) X(bytes) X(first_span_kib) X(span_kib) X(cached_blocks) X(is_hot) X(stream)
/* clang-format on */

#define DECLARE_VARIABLE(name) static size_t name;
EACH_VARIABLE(DECLARE_VARIABLE)
static struct size_class size_classes[CLASS_COUNT];
static uint8_t class_by_step[MOST_STEPS], class_by_steps_in[STREAM_COUNT][MOST_MIXED_STEPS];

static inline void read_design(void)
{
#define READ_VARIABLE(name) name = number_setting(#name);
    EACH_VARIABLE(READ_VARIABLE)

    char *list;
#define READ_COLUMN(name)                                         \
    list = setting(#name);                                        \
    for (struct size_class *row = &size_classes[1]; *list; row++) \
        row->name = next_number(&list);
    EACH_COLUMN(READ_COLUMN)

    list = setting("class_by_step");
    for (uint8_t *size_class = class_by_step; *list; size_class++)
        *size_class = (uint8_t)next_number(&list);
    list = setting("class_by_steps_in");
    for (size_t cell = 0; *list; cell++)
        class_by_steps_in[cell / MOST_MIXED_STEPS][cell % MOST_MIXED_STEPS] =
            (uint8_t)next_number(&list);
}

/* The estimator always counts, and has one real thread. */
#define COUNT(name, amount) (void)(counters.name += (amount))

/* As with glibc, this stays false once a second thread has started. */
static bool has_had_threads;
#undef HAS_ONE_THREAD
#define HAS_ONE_THREAD (!has_had_threads)

/* It plays each of the trace's threads in turn, by pointing these at that thread's own. */
#define list_heads (*current_heads)
#define list_rooms (*current_rooms)
#define cache (*current_cache)
