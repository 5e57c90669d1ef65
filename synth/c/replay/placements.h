/* For a replay: gives each call the class of its context, and writes where the blocks went.
 * src/placements.rs is the other end. */
#pragma once
#include <stdbool.h>
#include <stdlib.h>

#include "calls.h"

/* 0 for the usual class. The allocator asks for it in place of looking at its caller. */
extern uint8_t replayed_class;
static uint8_t class_of_context[UINT8_MAX + 1];

static inline void read_classes(char *list)
{
    for (size_t context = 0; *list && context <= UINT8_MAX; context++)
        class_of_context[context] = (uint8_t)strtoul(list, &list, 10);
}

static uint32_t frees_since_placement;

static inline void write_placement(const struct call *call, uint64_t address, bool is_favoured,
                                   size_t usable_bytes, uint64_t footprint_bytes)
{
    uint32_t usable = usable_bytes > UINT32_MAX ? UINT32_MAX : (uint32_t)usable_bytes;
    uint64_t words[] = {(uint64_t)call->context << 56 | address << 1 | is_favoured,
                        call->object | (uint64_t)frees_since_placement << 32,
                        usable | footprint_bytes >> 10 << 32};
    fwrite(words, sizeof words, 1, stdout);
    frees_since_placement = 0;
}
