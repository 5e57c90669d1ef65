#pragma once
#include "base.h"

/* ==== The design, as variables ================================================================
 * The search's model is the allocator's own code, compiled once and given each design as numbers.
 * What no search varies is defined on the command line. src/emit.rs follows this order. */

enum { CLASS_COUNT = 256, LARGEST_SMALL = 1024, MOST_STEPS = 8192 / CLASS_STEP + 1 };
enum { HAS_HOT_GROUPS = true };

static size_t LARGEST_IN_TABLE, FIRST_CLASS_PAST_TABLE, LAST_CLASS_BY_SIZE, SCAVENGE_BYTES,
    NEWEST_SPAN_FIRST, RETAINED_BYTES, HUGE_BELOW_BYTES, HUGE_FROM_BYTES, POPULATED_BYTES,
    REALLOC_ROOM_SIXTEENTHS, HUGE_PAGES;
static struct size_class size_classes[CLASS_COUNT];
static uint8_t class_by_step[MOST_STEPS];

static inline void read_design(char **numbers)
{
    size_t *const variables[] = {
        &LARGEST_IN_TABLE,  &FIRST_CLASS_PAST_TABLE,  &LAST_CLASS_BY_SIZE, &SCAVENGE_BYTES,
        &NEWEST_SPAN_FIRST, &RETAINED_BYTES,          &HUGE_BELOW_BYTES,   &HUGE_FROM_BYTES,
        &POPULATED_BYTES,   &REALLOC_ROOM_SIXTEENTHS, &HUGE_PAGES};
    for (size_t index = 0; index < sizeof variables / sizeof *variables; index++)
        *variables[index] = strtoull(*numbers++, NULL, 10);
    size_t last_class = strtoull(*numbers++, NULL, 10);
    for (size_t index = 1; index <= last_class; index++, numbers += 6)
        size_classes[index] = (struct size_class){
            (uint32_t)atol(numbers[0]), (uint32_t)atol(numbers[1]), (uint16_t)atol(numbers[2]),
            (uint16_t)atol(numbers[3]), (uint16_t)atol(numbers[4]), atol(numbers[5])};
    for (size_t step = 0; *numbers; step++)
        class_by_step[step] = (uint8_t)atol(*numbers++);
}
