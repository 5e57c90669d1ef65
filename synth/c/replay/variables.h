#pragma once
#include "base.h"
#include "input.h"

/* ==== The design, as variables ================================================================
 * An estimator is the allocator's own code, compiled once and given each design as settings.
 * What no search varies is defined on the compiler's command line. */

enum { CLASS_COUNT = 256, LARGEST_SMALL = 1024, MOST_STEPS = 8192 / CLASS_STEP + 1 };

/* clang-format off */
#define EACH_COMMON_VARIABLE(X) \
    X(LARGEST_IN_TABLE) X(FIRST_CLASS_PAST_TABLE) X(LAST_CLASS_BY_SIZE) X(SCAVENGE_BYTES) \
    X(NEWEST_SPAN_FIRST)
#define EACH_COLUMN(X) \
    X(from) X(bytes) X(first_span_kib) X(span_kib) X(cached_blocks) X(is_hot) X(stream)
/* clang-format on */

#define DECLARE_VARIABLE(name) static size_t name;
#define READ_VARIABLE(name) name = number_setting(#name);

EACH_COMMON_VARIABLE(DECLARE_VARIABLE)
static struct size_class size_classes[CLASS_COUNT];
static uint8_t class_by_step[MOST_STEPS];

static inline void read_common_design(void)
{
    EACH_COMMON_VARIABLE(READ_VARIABLE)

    char *list;
#define READ_COLUMN(name)                                         \
    list = setting(#name);                                        \
    for (struct size_class *row = &size_classes[1]; *list; row++) \
        row->name = next_number(&list);
    EACH_COLUMN(READ_COLUMN)

    list = setting("class_by_step");
    for (uint8_t *size_class = class_by_step; *list; size_class++)
        *size_class = (uint8_t)next_number(&list);
}

/* An estimator always counts, and has one real thread. */
#define COUNT(name, amount) (void)(counters.name += (amount))
